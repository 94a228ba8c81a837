"""The published models. Every export is made from the fine-tune `INSTRUCT`, and none from its base, `BASE`."""

import json
import shutil
from functools import partial
from pathlib import Path

from huggingface_hub import snapshot_download

from real_models.workspace import made

INSTRUCT = "HuggingFaceTB/SmolLM2-135M-Instruct"
BASE = "HuggingFaceTB/SmolLM2-135M"
GPT2 = "openai-community/gpt2"

# Slow methods get only the first layers of the model. The names of their exports end in `CUT`.
CUT_LAYERS = 4
CUT = f"-{CUT_LAYERS}-layers"


def download(model: str) -> Path:
    wanted = ["*.json", "*.txt", "*.model", "*.jinja", "model.safetensors"]
    # Folders hold copies in other formats, but for the numbered ones in which Sentence Transformers keeps its pooling.
    return Path(snapshot_download(model, allow_patterns=wanted, ignore_patterns=["[!0-9]*/*"]))


def instruct(*, cut: bool = False) -> Path:
    return kept("instruct", INSTRUCT, cut)


def base(*, cut: bool = False) -> Path:
    return kept("base", BASE, cut)


def gpt2_without_masks() -> Path:
    """The converter refuses the causal masks in the published file, which Transformers drops."""

    def save_again(out: Path) -> None:
        import transformers

        transformers.AutoModelForCausalLM.from_pretrained(download(GPT2)).save_pretrained(out)
        transformers.AutoTokenizer.from_pretrained(download(GPT2)).save_pretrained(out)

    return made("gpt2", save_again)


def kept(name: str, model: str, cut: bool) -> Path:
    whole = made(name, lambda out: shutil.copytree(download(model), out))
    return made(name + CUT, partial(write_first_layers, whole)) if cut else whole


def write_first_layers(whole: Path, out: Path) -> None:
    # PyTorch takes seconds to import, and a run that only checks has no use for it.
    from safetensors.torch import load_file, save_file

    def is_kept(name: str) -> bool:
        return not name.startswith("model.layers.") or int(name.split(".")[2]) < CUT_LAYERS

    shutil.copytree(whole, out, ignore=shutil.ignore_patterns("model.safetensors"))
    tensors = {name: tensor for name, tensor in load_file(whole / "model.safetensors").items() if is_kept(name)}
    save_file(tensors, out / "model.safetensors", metadata={"format": "pt"})
    config = json.loads((whole / "config.json").read_text())
    (out / "config.json").write_text(json.dumps(config | {"num_hidden_layers": CUT_LAYERS}, indent=2))
