"""Lists the architectures that a llama.cpp's converter writes for text models, and that Shardlens lacks.

The converter is parsed and not run, so this needs only Python itself.
"""

import argparse
import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from converter.architectures import listed_architectures

# The vision and audio towers have files of their own, with this architecture.
TOWERS = "MMPROJ"


def assigned(tree: ast.AST, name: str) -> Iterator[ast.expr]:
    """Each value that is given to a variable or an attribute called `name`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if any(ast.unparse(target).split(".")[-1] == name for target in targets):
                yield node.value


def members_in(expression: ast.expr) -> Iterator[str]:
    """The `X` of each `MODEL_ARCH.X`."""
    for node in ast.walk(expression):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value).split(".")[-1] == "MODEL_ARCH":
            yield node.attr


def names_by_member(constants: Path) -> dict[str, str]:
    [table] = assigned(ast.parse(constants.read_bytes()), "MODEL_ARCH_NAMES")
    assert isinstance(table, ast.Dict)
    pairs = zip(table.keys, table.values, strict=True)
    return {key.attr: ast.literal_eval(value) for key, value in pairs if isinstance(key, ast.Attribute)}


def written_by(definition: ast.ClassDef, names: Mapping[str, str]) -> set[str]:
    """A class may change its `model_arch` once it has seen the config, so every value counts."""
    members = {member for value in assigned(definition, "model_arch") for member in members_in(value)}
    return {names[member] for member in members - {TOWERS}}


def writers_by_architecture(folder: Path, constants: Path) -> dict[str, list[str]]:
    names = names_by_member(constants)
    writers = defaultdict(list)
    # Older versions have every class in the script itself.
    for file in [folder / "convert_hf_to_gguf.py", *sorted(folder.glob("conversion/**/*.py"))]:
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                for architecture in written_by(node, names):
                    writers[architecture].append(f"{node.name} ({file.relative_to(folder)})")
    return writers


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/missing-architectures", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="LLAMA_CPP_FOLDER", help="a copy of llama.cpp's source")
    folder = parser.parse_args().folder
    constants = folder / "gguf-py/gguf/constants.py"
    for file in (folder / "convert_hf_to_gguf.py", constants):
        if not file.is_file():
            parser.error(f"{folder} is not llama.cpp's source: it has no {file.relative_to(folder)}")

    writers = writers_by_architecture(folder, constants)
    for architecture in sorted(writers.keys() - listed_architectures()):
        print(f"{architecture:<20} {', '.join(writers[architecture])}")


if __name__ == "__main__":
    main()
