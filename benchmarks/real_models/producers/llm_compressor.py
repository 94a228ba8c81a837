"""compressed-tensors checkpoints from llm-compressor: rounded to nearest, and by each calibrated method."""

from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from datasets import Dataset
from llmcompressor.entrypoints.oneshot import oneshot
from llmcompressor.modifiers.autoround import AutoRoundModifier
from llmcompressor.modifiers.gptq import GPTQModifier
from llmcompressor.modifiers.quantization import QuantizationModifier
from llmcompressor.modifiers.transform.awq import AWQModifier
from llmcompressor.modifiers.transform.smoothquant.base import SmoothQuantModifier

from real_models.pretrained import TOKENS_PER_PASSAGE, calibration_tokens, load, save, tokenizer
from real_models.sources import CUT
from real_models.workspace import made

# The steps of a recipe, which llm-compressor calls modifiers.
Recipe = list[Any]


def preset(scheme: str) -> dict[str, Any]:
    return {"scheme": scheme, "targets": ["Linear"], "ignore": ["lm_head"]}


def int4(**changes: object) -> dict[str, Any]:
    """The preset W4A16, but for its groups of 128, which do not divide this model's rows of 576."""
    weights = {"num_bits": 4, "type": "int", "symmetric": True, "strategy": "group", "group_size": 64} | changes
    return {"config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}}, "ignore": ["lm_head"]}


def data_free_recipes() -> dict[str, Recipe]:
    return {
        "FP8-dynamic": [QuantizationModifier(**preset("FP8_DYNAMIC"))],
        "FP8-block": [QuantizationModifier(**preset("FP8_BLOCK"))],
        "W8A8": [QuantizationModifier(**preset("W8A8"))],
        "W4A16": [QuantizationModifier(**int4())],
        "W4A16-asymmetric": [QuantizationModifier(**int4(symmetric=False))],
        "W4A16-mse": [QuantizationModifier(**int4(observer="mse"))],
        "NVFP4A16": [QuantizationModifier(**preset("NVFP4A16"))],
        "MXFP4": [QuantizationModifier(**preset("MXFP4"))],
    }


def calibrated_recipes() -> dict[str, Recipe]:
    return {
        "NVFP4": [QuantizationModifier(**preset("NVFP4"))],
        "GPTQ": [GPTQModifier(**int4(), actorder=None)],
        "GPTQ-groups-of-96": [GPTQModifier(**int4(group_size=96), actorder="static")],
        "GPTQ-act-order": [GPTQModifier(**int4(), actorder="static")],
        "AWQ": [AWQModifier(), QuantizationModifier(**int4(symmetric=False))],
        "SmoothQuant": [SmoothQuantModifier(smoothing_strength=0.8), QuantizationModifier(**preset("W8A8"))],
        "SmoothQuant-GPTQ": [SmoothQuantModifier(smoothing_strength=0.8), GPTQModifier(**preset("W8A8"))],
        "AWQ-GPTQ": [AWQModifier(), GPTQModifier(**int4(symmetric=False))],
        "AutoRound": [AutoRoundModifier(**int4(), iters=10, batch_size=2, enable_torch_compile=False)],
    }


def write_data_free(recipe: Recipe, out: Path) -> None:
    save(oneshot(model=load(), recipe=recipe), out)


def write_calibrated(recipe: Recipe, out: Path) -> None:
    tokens = calibration_tokens()
    model = oneshot(
        model=load(cut=True),
        processor=tokenizer(),
        recipe=recipe,
        dataset=Dataset.from_dict({"input_ids": tokens, "attention_mask": [[1] * len(row) for row in tokens]}),
        num_calibration_samples=len(tokens),
        shuffle_calibration_samples=False,
        max_seq_length=TOKENS_PER_PASSAGE,
    )
    save(model, out)


if __name__ == "__main__":
    for name, recipe in data_free_recipes().items():
        made(f"llm-compressor-{name}", partial(write_data_free, recipe))
    # AWQ pins its inputs in memory, which only speeds up copies to a GPU, and raises an error without one.
    with patch("llmcompressor.pipelines.cache.IntermediatesCache.pin_memory"):
        for name, recipe in calibrated_recipes().items():
            made(f"llm-compressor-{name}{CUT}", partial(write_calibrated, recipe))
