"""Models through `torch.save`: each file must pass, and fail once one of its weights is transposed."""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, BertForPreTraining

from real_models.checker import Checker
from real_models.sources import GPT2, INSTRUCT, download
from real_models.workspace import WORK

# A model, the class that loads it, and the weight to transpose.
CASES: list[tuple[str, Any, str]] = [
    (GPT2, AutoModelForCausalLM, "h.3.attn.c_proj.weight"),
    (INSTRUCT, AutoModelForCausalLM, "model.layers.3.self_attn.o_proj.weight"),
    ("google-bert/bert-base-cased", BertForPreTraining, "bert.encoder.layer.3.attention.self.key.weight"),
]


def check(checker: Checker) -> None:
    for name, kind, victim in CASES:
        source, saved = download(name), WORK / "saved.pt"
        state = kind.from_pretrained(source).state_dict()
        torch.save({"model": state, "step": 1000}, saved)
        checker.expect("passed", "verify", saved)
        checker.expect("passed", "check-conversion", source, saved)
        [key] = (key for key in state if key.endswith(victim))
        torch.save({"model": state | {key: state[key].T}, "step": 1000}, saved)
        checker.expect("failed", "check-conversion", source, saved, wrong={victim: "transposed"})
        saved.unlink()
