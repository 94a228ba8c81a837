"""The fine-tune as Transformers loads it, for the producers that quantize a model in memory."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from real_models.calibration import passages
from real_models.sources import instruct

TOKENS_PER_PASSAGE = 64


def load(*, cut: bool = False, **options: Any) -> Any:
    return AutoModelForCausalLM.from_pretrained(instruct(cut=cut), dtype=torch.bfloat16, **options)


def tokenizer() -> Any:
    return AutoTokenizer.from_pretrained(instruct())


def calibration_tokens() -> list[list[int]]:
    tokens: list[list[int]] = tokenizer()(passages(), truncation=True, max_length=TOKENS_PER_PASSAGE)["input_ids"]
    return tokens


def save(model: Any, out: Path) -> None:
    model.save_pretrained(out)
    tokenizer().save_pretrained(out)
