"""Reads the arguments, makes the cases that are missing, and checks them."""

import argparse
import os
import sys

from converter.check import check_cases
from converter.folders import WORK, made_cases


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/check-converter",
        description="Takes tiny random models through llama.cpp's converter, and checks what it writes.",
        epilog="Each case is kept in target/converter. Remove its folder to have it made again.",
    )
    parser.add_argument("names", nargs="*", metavar="CASE", help="such as llama or llama+split (default: all)")
    parser.add_argument("--seed", type=int, default=0, help="chooses the rows that a spoiled copy has swapped")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--make-only", action="store_true", help="make the missing cases, and check nothing")
    only.add_argument("--check-only", action="store_true", help="check the cases that exist, and make none")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    names = arguments.names
    os.environ["SHARDLENS_STATE_DIR"] = str(WORK / ".state")
    missing = sorted(set(names) - set(made_cases()))

    surprises = []
    if arguments.check_only:
        surprises += [f"{name} is not in {WORK}" for name in missing]
        if not made_cases():
            sys.exit(f"There are no cases in {WORK}. Make them with --make-only.")
    elif missing or not names:
        # PyTorch and Transformers take seconds to load, and checking has no use for them.
        from converter.make import make_missing

        surprises += make_missing(missing)
    if not arguments.make_only:
        surprises += check_cases([name for name in made_cases() if name in names or not names], arguments.seed)
    sys.exit("\n".join(surprises) or 0)


if __name__ == "__main__":
    main()
