"""What a large tokenizer adds to `check-conversion`, beside a script with gguf-py and json."""

import json
import random
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
from common import BINARY, Stored, fastest, heading, race, row, scratch, write_shard
from numpy.typing import NDArray

TOKENS, HIDDEN, INNER, HEADS = 260_000, 8, 16, 4
BUDGET_SECONDS = 0.3
LONGEST_TOKEN = 16
SPECIAL = ["<|begin|>", "<|end|>"]
BOS, EOS = TOKENS - 2, TOKENS - 1

Merge = tuple[str, str]


def byte_bpe() -> tuple[list[str], list[Merge]]:
    """Each token but the bytes and the special ones is a merge of two earlier ones, most often of short ones."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    tokens = [chr(code) for code in [*printable, *range(0x100, 0x200 - len(printable))]]
    choose, known, merges = random.Random(0), set(tokens), []
    while len(tokens) < TOKENS - len(SPECIAL):
        left, right = (tokens[int(len(tokens) * choose.random() ** 2)] for _ in range(2))
        if len(left + right) <= LONGEST_TOKEN and left + right not in known:
            known.add(left + right)
            tokens.append(left + right)
            merges.append((left, right))
    return tokens, merges


def weights() -> dict[str, NDArray[np.float32]]:
    """One layer. With two rows to a head, the converter's reordering of q and k moves nothing."""
    layer: dict[str, tuple[int, ...]] = {f"self_attn.{part}_proj": (HIDDEN, HIDDEN) for part in "qkvo"}
    layer |= {"mlp.gate_proj": (INNER, HIDDEN), "mlp.up_proj": (INNER, HIDDEN), "mlp.down_proj": (HIDDEN, INNER)}
    layer |= {"input_layernorm": (HIDDEN,), "post_attention_layernorm": (HIDDEN,)}
    shapes = {"embed_tokens": (TOKENS, HIDDEN), "norm": (HIDDEN,)}
    shapes |= {f"layers.0.{module}": shape for module, shape in layer.items()}
    generator = np.random.default_rng(0)
    return {f"model.{module}.weight": generator.standard_normal(shape, np.float32) for module, shape in shapes.items()}


def write_json(file: Path, content: object) -> None:
    file.write_text(json.dumps(content, indent=2, ensure_ascii=False), encoding="utf-8")


def write_model(folder: Path) -> None:
    tensors = {name: Stored("F32", values.shape, values.nbytes, values.tobytes) for name, values in weights().items()}
    write_shard(folder / "model.safetensors", tensors)
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": TOKENS,
        "hidden_size": HIDDEN,
        "intermediate_size": INNER,
        "num_attention_heads": HEADS,
        "num_hidden_layers": 1,
        "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    }
    write_json(folder / "config.json", config)


def write_tokenizer(folder: Path, tokens: list[str], merges: list[Merge]) -> None:
    """As Transformers saves it: indented, with each merge as a pair."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    vocabulary = {token: number for number, token in enumerate(tokens)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": number, "content": token} | flags for number, token in enumerate(SPECIAL, BOS)],
        "normalizer": None,
        **dict.fromkeys(["pre_tokenizer", "post_processor", "decoder"], byte_level),
        "model": {"type": "BPE", "byte_fallback": False, "vocab": vocabulary, "merges": merges},
    }
    write_json(folder / "tokenizer.json", tokenizer)
    roles = {"bos_token": SPECIAL[0], "eos_token": SPECIAL[1]}
    write_json(folder / "tokenizer_config.json", roles | {"tokenizer_class": "TokenizersBackend"})


def write_gguf(file: Path, tokens: list[str], merges: list[Merge]) -> None:
    """Without tokens, the file says that it has no tokenizer."""
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(1)
    writer.add_context_length(4096)
    writer.add_embedding_length(HIDDEN)
    writer.add_feed_forward_length(INNER)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(TOKENS)
    writer.add_tokenizer_model("gpt2" if tokens else "none")
    if tokens:
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list(tokens + SPECIAL)
        writer.add_token_types([gguf.TokenType.NORMAL] * len(tokens) + [gguf.TokenType.CONTROL] * len(SPECIAL))
        writer.add_token_merges([" ".join(merge) for merge in merges])
        writer.add_bos_token_id(BOS)
        writer.add_eos_token_id(EOS)
        writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)
    for name, values in weights().items():
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]) or name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def script(source: Path, converted: Path) -> None:
    """What a user would write: tokens, their types and merges, and no weights."""
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    vocabulary, added = tokenizer["model"]["vocab"], tokenizer["added_tokens"]
    tokens = sorted(vocabulary, key=vocabulary.get) + [token["content"] for token in added]
    types = [gguf.TokenType.NORMAL] * len(vocabulary) + [gguf.TokenType.CONTROL] * len(added)
    fields = gguf.GGUFReader(converted).fields
    assert fields["tokenizer.ggml.tokens"].contents() == tokens
    assert fields["tokenizer.ggml.token_type"].contents() == types
    assert fields["tokenizer.ggml.merges"].contents() == [" ".join(merge) for merge in tokenizer["model"]["merges"]]


def compares_tokens(source: Path, file: Path, tokens: list[str], merges: list[Merge]) -> bool:
    """A time says nothing unless the check reads to the end, so the last two trained tokens change places."""
    write_gguf(file, [*tokens[:-2], tokens[-1], tokens[-2]], merges)
    return subprocess.run([BINARY, "check-conversion", source, file], capture_output=True).returncode == 1


with scratch() as folder:
    tokens, merges = byte_bpe()
    bare, whole = folder / "bare", folder / "whole"
    write_model(bare)
    write_gguf(folder / "bare.gguf", [], [])
    write_model(whole)
    write_tokenizer(whole, tokens, merges)
    write_gguf(folder / "whole.gguf", tokens, merges)
    megabytes = (whole / "tokenizer.json").stat().st_size / 1e6
    print(f"{TOKENS:,} tokens and {len(merges):,} merges, in a tokenizer.json of {megabytes:.0f} MB")

    without, own = race(*(f"{BINARY} check-conversion {source} {source}.gguf" for source in (bare, whole)))
    added, peer = own.seconds - without.seconds, fastest(lambda: script(whole, folder / "whole.gguf"), rounds=1)
    heading("without the tokenizer", "with it", "difference", "budget", "script", "against the script", "memory")
    times = (f"{seconds:.2f} s" for seconds in (without.seconds, own.seconds, added, BUDGET_SECONDS, peer))
    row(*times, f"{peer / own.seconds:.1f} x", f"{own.megabytes:.0f} MB")
    if not compares_tokens(whole, folder / "swapped.gguf", tokens, merges):
        sys.exit("A file with two tokens swapped did not fail, so these times are not those of a comparison.")
