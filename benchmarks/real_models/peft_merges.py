"""LoRA and DoRA adapters through PEFT: each merge must pass, and the base model in its place must fail."""

import shutil
from typing import Any

import peft
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from real_models.checker import Checker
from real_models.sources import download
from real_models.workspace import WORK

# Each model, and the class that loads it.
MODELS: dict[str, Any] = {"distilbert/distilgpt2": AutoModelForCausalLM, "google-t5/t5-small": AutoModelForSeq2SeqLM}


def check(checker: Checker) -> None:
    for name, kind in MODELS.items():
        base, adapter, merged = download(name), WORK / "adapter", WORK / "merged"
        for use_dora in (False, True):
            torch.manual_seed(0)
            config = peft.LoraConfig(r=8, init_lora_weights=False, use_dora=use_dora)
            model: Any = peft.get_peft_model(kind.from_pretrained(base), config)
            model.save_pretrained(str(adapter))
            model.merge_and_unload().save_pretrained(merged)
            checker.expect("passed", "check-merge", base, merged, "--adapter", adapter)
            kind.from_pretrained(base).save_pretrained(merged)
            checker.expect("failed", "check-merge", base, merged, "--adapter", adapter)
            shutil.rmtree(adapter)
            shutil.rmtree(merged)
