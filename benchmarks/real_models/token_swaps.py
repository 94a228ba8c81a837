"""Published models through llama.cpp's converter, with their tokenizers.

Each file must pass with `--strict`, and fail once two of its tokens change places.
"""

import shutil
from itertools import combinations
from pathlib import Path

import gguf
from common import heading, row

from real_models.checker import Checker
from real_models.gguf_tools import convert
from real_models.sources import GPT2, INSTRUCT, download, gpt2_without_masks
from real_models.workspace import made

MODELS = {
    "gpt2": GPT2,
    "smollm": INSTRUCT,
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "t5": "google-t5/t5-small",
    "ms-marco": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "distilbert": "distilbert/distilbert-base-uncased",
    "flan-t5": "google/flan-t5-small",
}
# Past the special and the reserved tokens of all these models.
ORDINARY_TOKENS = range(5000, 5100)


def source_of(name: str) -> Path:
    return made(f"tokens-{name}", lambda out: out.symlink_to(download(MODELS[name])))


def gguf_of(name: str) -> Path:
    return convert(f"tokens-{name}.gguf", gpt2_without_masks() if name == "gpt2" else source_of(name), "q8_0")


def swap_two_tokens(file: Path) -> None:
    """Takes two of the same length, so that nothing else in the file moves."""
    field = gguf.GGUFReader(file, "r+").fields[gguf.Keys.Tokenizer.LIST]
    tokens = [field.parts[field.data[number]] for number in ORDINARY_TOKENS]
    first, second = next((first, second) for first, second in combinations(tokens, 2) if len(first) == len(second))
    first[...], second[...] = second.copy(), first.copy()


def spoiled_gguf_of(name: str) -> Path:
    return made(f"tokens-{name}-swapped.gguf", lambda out: swap_two_tokens(shutil.copyfile(gguf_of(name), out)))


def make() -> None:
    for name in MODELS:
        source_of(name)
        spoiled_gguf_of(name)


def check(checker: Checker) -> None:
    heading("model", "right file, with --strict", "two tokens swapped")
    for name, model in MODELS.items():
        right = checker.expect("passed", "check-conversion", source_of(name), gguf_of(name), "--strict")
        spoiled = checker.expect("failed", "check-conversion", source_of(name), spoiled_gguf_of(name))
        row(model, right["status"], spoiled["status"])
