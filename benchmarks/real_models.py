"""Published models through the real tools: each right result must pass, and each spoiled copy fail.

Prints the error of each GGUF type on trained weights, from which the bounds of `check-conversion` are set.
What the tools write is kept in target/real-models. Arguments choose among the parts in `PARTS`.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gguf
import peft
import torch
import transformers
from common import BINARY, ROOT, heading, row
from huggingface_hub import snapshot_download

WORK = ROOT / "target/real-models"
CONVERTER = Path(os.environ["LLAMA_SOURCE"]) / "convert_hf_to_gguf.py"
GPT2, SMOLLM = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"

PLAIN_MIXES = ["Q8_0", "Q6_K", "Q5_K_M", "Q5_1", "Q5_0", "Q4_K_M", "Q4_1", "Q4_0", "Q3_K_M", "Q2_K"]
# These are made with an importance matrix, which gives up error in the weights for less in the outputs.
WEIGHTED_MIXES = ["Q5_K_M", "Q4_K_M", "Q4_0", "Q3_K_M", "Q2_K", "IQ4_NL", "IQ4_XS", "IQ3_XXS"]
WEIGHTED_MIXES += ["IQ2_M", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"]

Report = dict[str, Any]
surprises: list[str] = []
errors_by_type: dict[str, list[float]] = defaultdict(list)


def run(*command: object) -> None:
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    if ran.returncode != 0:
        raise RuntimeError(f"{command} exited with {ran.returncode}: {ran.stderr[-2000:]}")


def made(name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder `name`, which is written unless an earlier run finished it."""
    path, unfinished = WORK / name, WORK / f"unfinished-{name}"
    if not path.exists():
        write(unfinished)
        unfinished.rename(path)
    return path


def download(model: str) -> Path:
    wanted = ["*.json", "*.txt", "*.model", "*.jinja", "model.safetensors"]
    return Path(snapshot_download(model, allow_patterns=wanted, ignore_patterns=["*/*"]))


def expect(status: str, *arguments: object, wrong: Mapping[str, str] | None = None) -> Report:
    """Runs a check, and notes it if its status or its wrong weights are not these, or if it passes with a warning."""
    command = [BINARY, *map(str, arguments), "--json"]
    report: Report = json.loads(subprocess.run(command, capture_output=True).stdout)
    causes = {weight["name"]: weight["cause"] for weight in report.get("wrong", [])}
    # Only some of each repository is downloaded, which is rightly a warning.
    alarms = [finding for finding in report["findings"] if finding["severity"] != "note" and finding["code"] != "partial-copy"]
    if (report["status"], causes) != (status, wrong or {}) or (status == "passed" and alarms):
        messages = [finding["message"] for finding in alarms]
        surprises.append(f"{' '.join(command)}: {report['status']}, not {status}: {causes} {messages}")
    return report


def check_gguf(source: Path, converted: Path, swapped: Mapping[str, str]) -> None:
    """`swapped` gives the GGUF and source names of two weights, which change places in a spoiled copy."""
    for tensor in expect("passed", "check-conversion", source, converted)["tensors"]:
        if tensor.get("other") and "relative_l2" in tensor and tensor["other"]["format"] != "F32":
            errors_by_type[tensor["other"]["format"]].append(tensor["relative_l2"])

    spoiled = Path(shutil.copy(converted, WORK / "spoiled.gguf"))
    first, second = (tensor.data for tensor in gguf.GGUFReader(spoiled, "r+").tensors if tensor.name in swapped)
    first[...], second[...] = second.copy(), first.copy()
    expect("failed", "check-conversion", source, spoiled, wrong=dict.fromkeys(swapped.values(), "swapped"))
    spoiled.unlink()


def through_llama_cpp(
    name: str, source: Path, folder: Path, swapped: Mapping[str, str], plain: Sequence[str], weighted: Sequence[str]
) -> None:
    """Converts `folder`, quantizes it to these mixes, and checks the results against `source`."""
    for dtype in ["f32", "bf16", "f16"]:
        whole = made(f"{name}-{dtype}.gguf", lambda out: run(sys.executable, CONVERTER, folder, "--outtype", dtype, "--outfile", out))
        check_gguf(source, whole, swapped)
    text = ROOT / "LICENSE-APACHE"
    importance = made(f"{name}-importance.gguf", lambda out: run("llama-imatrix", "-m", whole, "-f", text, "-o", out))
    for label, options, mixes in [("plain", [], plain), ("weighted", ["--imatrix", importance], weighted)]:
        for mix in mixes:
            quantized = made(f"{name}-{label}-{mix}.gguf", lambda out: run("llama-quantize", *options, whole, out, mix))
            check_gguf(source, quantized, swapped)


def gpt2_to_gguf() -> None:
    source = download(GPT2)

    # The converter refuses the causal masks in the published file, which Transformers drops.
    def save_again(out: Path) -> None:
        transformers.AutoModelForCausalLM.from_pretrained(source).save_pretrained(out)
        transformers.AutoTokenizer.from_pretrained(source).save_pretrained(out)

    swapped = {f"blk.{layer}.ffn_up.weight": f"h.{layer}.mlp.c_fc.weight" for layer in (5, 6)}
    through_llama_cpp("gpt2", source, made("gpt2", save_again), swapped, PLAIN_MIXES, WEIGHTED_MIXES)


def smollm_to_gguf() -> None:
    source = download(SMOLLM)
    swapped = {f"blk.5.ffn_{part}.weight": f"model.layers.5.mlp.{part}_proj.weight" for part in ("gate", "up")}
    # Most of its rows are no multiple of 256 long, so most mixes fall back to the same few types.
    through_llama_cpp("smollm", source, source, swapped, ["Q8_0", "Q4_K_M", "Q3_K_M", "Q2_K"], ["Q4_K_M", "IQ2_XXS"])


def through_torch_save() -> None:
    for name, kind, victim in [
        (GPT2, transformers.AutoModelForCausalLM, "h.3.attn.c_proj.weight"),
        (SMOLLM, transformers.AutoModelForCausalLM, "model.layers.3.self_attn.o_proj.weight"),
        ("google-bert/bert-base-cased", transformers.BertForPreTraining, "bert.encoder.layer.3.attention.self.key.weight"),
    ]:
        source, saved = download(name), WORK / "saved.pt"
        state = kind.from_pretrained(source).state_dict()
        torch.save({"model": state, "step": 1000}, saved)
        expect("passed", "verify", saved)
        expect("passed", "check-conversion", source, saved)
        [key] = (key for key in state if key.endswith(victim))
        torch.save({"model": state | {key: state[key].T}, "step": 1000}, saved)
        expect("failed", "check-conversion", source, saved, wrong={victim: "transposed"})
        saved.unlink()


def peft_merges() -> None:
    for name, kind in [
        ("distilbert/distilgpt2", transformers.AutoModelForCausalLM),
        ("google-t5/t5-small", transformers.AutoModelForSeq2SeqLM),
    ]:
        base, adapter, merged = download(name), WORK / "adapter", WORK / "merged"
        for use_dora in (False, True):
            torch.manual_seed(0)
            config = peft.LoraConfig(r=8, init_lora_weights=False, use_dora=use_dora)
            model = peft.get_peft_model(kind.from_pretrained(base), config)
            model.save_pretrained(adapter)
            model.merge_and_unload().save_pretrained(merged)
            expect("passed", "check-merge", base, merged, "--adapter", adapter)
            kind.from_pretrained(base).save_pretrained(merged)
            expect("failed", "check-merge", base, merged, "--adapter", adapter)
            shutil.rmtree(adapter)
            shutil.rmtree(merged)


PARTS = {"gpt2": gpt2_to_gguf, "smollm": smollm_to_gguf, "torch": through_torch_save, "peft": peft_merges}

WORK.mkdir(exist_ok=True)
os.environ["SHARDLENS_STATE_DIR"] = str(WORK / "state")
for part in sys.argv[1:] or PARTS:
    PARTS[part]()

heading("type", "weights", "median error", "largest error")
for dtype, errors in sorted(errors_by_type.items(), key=lambda item: statistics.median(item[1])):
    row(dtype, len(errors), f"{statistics.median(errors):.3g}", f"{max(errors):.3g}")
sys.exit("\n".join(surprises) or 0)
