"""Reads the arguments, and runs the parts that they choose."""

import argparse
import os
import sys
from collections.abc import Sequence

from real_models import token_swaps
from real_models.checker import Checker
from real_models.exports import PRODUCERS, check_exports, make_exports
from real_models.workspace import WORK

SPOILED_PARTS = ["gpt2", "smollm", "tokens", "torch", "peft"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/check-real-models",
        description="Takes published models through the real tools, and checks what they write.",
        epilog=f"Producers of exports, all of which 'exports' chooses: {', '.join(PRODUCERS)}. "
        f"Parts that also check spoiled copies: {', '.join(SPOILED_PARTS)}.",
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="what to run (default: everything)")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--make-only", action="store_true", help="make the missing exports, and check nothing")
    only.add_argument("--check-only", action="store_true", help="check the exports that exist, and start no producer")
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part not in ["exports", *PRODUCERS, *SPOILED_PARTS]:
            parser.error(f"no part is called '{part}'. {parser.epilog}")
    return arguments


def check_spoiled_copies(checker: Checker, parts: Sequence[str]) -> None:
    # These are imported only if they are chosen, as PyTorch and Transformers take seconds to load.
    if models := [part for part in parts if part in ("gpt2", "smollm")]:
        from real_models import spoiled_ggufs

        spoiled_ggufs.check(checker, models)
    if "tokens" in parts:
        token_swaps.check(checker)
    if "torch" in parts:
        from real_models import torch_save

        torch_save.check(checker)
    if "peft" in parts:
        from real_models import peft_merges

        peft_merges.check(checker)


def main() -> None:
    arguments = parse_arguments()
    parts = arguments.parts or ["exports", *SPOILED_PARTS]
    producers = [producer for producer in PRODUCERS if producer in parts or "exports" in parts]
    WORK.mkdir(parents=True, exist_ok=True)
    os.environ["SHARDLENS_STATE_DIR"] = str(WORK / "state")

    if not arguments.check_only:
        for producer in producers:
            make_exports(producer)
        if "tokens" in parts:
            token_swaps.make()
    if arguments.make_only:
        return

    checker = Checker()
    if producers:
        check_exports(checker, producers)
    check_spoiled_copies(checker, parts)
    sys.exit("\n".join(checker.surprises) or 0)


if __name__ == "__main__":
    main()
