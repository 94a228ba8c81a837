"""Runs llama.cpp's two converters in this process, as their command lines would."""

import importlib
import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import transformers

# This is llama.cpp's package, first on the path. A type checker would take it for benchmarks/conversion.py.
conversion = importlib.import_module("conversion")
SOURCE = Path(os.environ["LLAMA_SOURCE"])


def registered_classes() -> dict[str, Any]:
    """The converter's class for each name that a text model's config may have under `architectures`."""
    conversion.load_all_models()
    return dict(conversion.ModelBase._model_classes[conversion.ModelType.TEXT])


def run_script(name: str, *arguments: object) -> None:
    # The converter knows a pre-tokenizer by the ids that it gives for a fixed text, so it knows no new tokenizer.
    with (
        patch.object(conversion.TextModel, "get_vocab_base_pre", return_value="gpt-2"),
        patch.object(sys, "argv", [name, *map(str, arguments)]),
    ):
        runpy.run_path(str(SOURCE / name), run_name="__main__")


@contextmanager
def as_with_transformers_4() -> Iterator[None]:
    """The converter asks for Transformers 4, and a few of its classes need settings that version 5 hides from it."""
    with (
        # It then reads `config.json` itself, as it does for any model that Transformers does not know.
        patch.object(transformers.AutoConfig, "from_pretrained", side_effect=ValueError("unknown model")),
        patch.object(transformers.TokenizersBackend, "add_bos_token", True),
    ):
        yield


def convert(source: Path, out: Path, *options: str) -> None:
    run_script("convert_hf_to_gguf.py", source, "--outfile", out, "--outtype", "q8_0", *options)


def convert_without_tokenizer(source: Path, out: Path, *options: str) -> None:
    hparams = conversion.ModelBase.load_hparams(source, False)
    writer = conversion.get_model_class(conversion.get_model_architecture(hparams, conversion.ModelType.TEXT))
    with patch.object(writer, "set_vocab", writer._set_vocab_none):
        convert(source, out, *options)


def convert_adapter(adapter: Path, base: Path, out: Path) -> None:
    run_script("convert_lora_to_gguf.py", adapter, "--base", base, "--outfile", out, "--outtype", "f16")
