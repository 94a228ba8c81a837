"""Checkpoints from NVIDIA's ModelOpt. It calibrates for every format, so all are of the cut model."""

from functools import partial
from pathlib import Path
from typing import Any

import modelopt.torch.quantization as quantization
import torch
from modelopt.torch.export import export_hf_checkpoint

from real_models.pretrained import calibration_tokens, load, tokenizer
from real_models.sources import CUT
from real_models.workspace import made


def in_groups_of_64(config: dict[str, Any]) -> dict[str, Any]:
    """ModelOpt cannot export groups of 128 from this model's rows of 576."""
    weights = {"quantizer_name": "*weight_quantizer", "cfg": {"num_bits": 4, "block_sizes": {-1: 64, "type": "static"}}}
    rules = [weights if rule["quantizer_name"] == "*weight_quantizer" else rule for rule in config["quant_cfg"]]
    return config | {"quant_cfg": rules}


CONFIGS = {
    "FP8": quantization.FP8_DEFAULT_CFG,
    "NVFP4": quantization.NVFP4_DEFAULT_CFG,
    "INT8-SmoothQuant": quantization.INT8_SMOOTHQUANT_CFG,
    "INT4-AWQ": in_groups_of_64(quantization.INT4_AWQ_CFG),
}


def calibrate(model: Any) -> None:
    # The head is not quantized, so the layers below it are all that need to run.
    model.model(torch.tensor(calibration_tokens()))


def write(config: Any, out: Path) -> None:
    with torch.no_grad():
        export_hf_checkpoint(quantization.quantize(load(cut=True), config, calibrate), export_dir=out)
    tokenizer().save_pretrained(out)


if __name__ == "__main__":
    for name, config in CONFIGS.items():
        made(f"modelopt-{name}{CUT}", partial(write, config))
