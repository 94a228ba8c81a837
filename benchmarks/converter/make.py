"""Makes the cases that are missing, and says which it could not."""

import gc
import os
import shutil
import sys
import traceback
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path

from converter.cases import LEFT_OUT, Case, all_cases
from converter.extra_files import write_adapter
from converter.folders import WORK, made_cases
from converter.llama_cpp import (
    as_with_transformers_4,
    convert,
    convert_adapter,
    convert_without_tokenizer,
    registered_classes,
)
from converter.sources import write_source

# A case stays here until it is whole, beside a log of what the tools said.
UNFINISHED = WORK / ".unfinished"


def write_case(case: Case, folder: Path) -> None:
    source, right = folder / "source", folder / "right.gguf"
    if case.as_adapter:
        write_source(case, folder / "base")
        write_adapter(folder / "base", source)
        convert_adapter(source, folder / "base", right)
    elif case.target_class:
        write_source(Case(case.target_class), folder / "target")
        write_source(case, source)
        convert(source, right, "--target-model-dir", str(folder / "target"))
    else:
        write_source(case, source)
        run = convert if (source / "tokenizer_config.json").exists() else convert_without_tokenizer
        with as_with_transformers_4() if case.needs_transformers_4 else nullcontext():
            run(source, right, *case.options)


def write_in_child(case: Case, folder: Path, log: Path) -> bool:
    """The converter keeps options and tensors in its classes. A fork forgets them, with no second import."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    status = 1
    try:
        with log.open("w") as file:
            os.dup2(file.fileno(), sys.stderr.fileno())
        write_case(case, folder)
        status = 0
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def make_case(name: str, case: Case) -> str | None:
    """Returns why it failed, if it did."""
    folder, log = UNFINISHED / name, UNFINISHED / f"{name}.log"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if not write_in_child(case, folder, log):
        last_line = log.read_text().strip().rpartition("\n")[2]
        return f"{name} could not be made: {last_line.strip()[:200]} (see {log})"
    shutil.rmtree(WORK / name, ignore_errors=True)
    folder.rename(WORK / name)
    log.unlink()
    return None


def classes_without(cases: Iterable[Case]) -> list[str]:
    classes = registered_classes()
    reached = {classes.get(case.published_class or case.model_class) for case in cases}
    return sorted(writer.__name__ for writer in set(classes.values()) - reached)


def make_missing(names: Sequence[str]) -> list[str]:
    """Makes these cases, or all if none is named. Returns a line for each that failed."""
    cases = all_cases()
    if unknown := set(names) - cases.keys():
        sys.exit(f"No case is called {', '.join(sorted(unknown))}. The cases are: {' '.join(cases)}")
    # The converter collects garbage for each file, which is slow if that visits all that was imported.
    gc.freeze()
    failures = []
    for name in sorted(set(names or cases) - set(made_cases())):
        print(f"Making {name}", file=sys.stderr)
        if failure := make_case(name, cases[name]):
            failures.append(failure)
    if not names:
        print(f"The converter's classes without a case: {' '.join(classes_without(cases.values()))}")
        for model_class, reason in LEFT_OUT.items():
            print(f"{model_class} is left out: {reason}.")
    return failures
