"""Small tokenizers, of the kinds that only these models have."""

import json
from pathlib import Path
from typing import Any

import sentencepiece

from converter.extra_files import write_json
from converter.tokenizer_files import (
    TRAINED_TOKENS,
    VOCABULARY,
    byte_bpe,
    list_added_tokens,
    llama_tokenizer,
    saved,
    text,
    train_sentencepiece,
)


def whole_sentencepiece(folder: Path) -> Any:
    """InternLM 2 needs a piece for each row of its embedding."""
    tokenizer = saved(llama_tokenizer(folder, VOCABULARY), folder)
    list_added_tokens(tokenizer, folder)
    return tokenizer


def dots_bpe(folder: Path) -> Any:
    tokenizer = byte_bpe(folder)
    tokenizer.add_tokens(["<|endofassistant|>"], special_tokens=True)
    return saved(tokenizer, folder)


def rwkv_world(folder: Path) -> None:
    """Each line has an id, a Python literal and its length in bytes. The converter ends a turn at id 261."""
    single: list[str | bytes] = [chr(byte) if byte < 128 else bytes([byte]) for byte in range(256)]
    words = sorted({f" {word}" for passage in text() for word in passage.split()}, key=lambda word: (len(word), word))
    tokens = [*single, "\t\t", "\t\n", "\t ", "\n\t", "\n\n", "你好", b"\xe4\xbd", *words][:TRAINED_TOKENS]
    lengths = [len(token.encode() if isinstance(token, str) else token) for token in tokens]
    lines = [f"{number} {token!r} {lengths[number - 1]}\n" for number, token in enumerate(tokens, 1)]
    (folder / "rwkv_vocab_v20230424.txt").write_text("".join(lines), encoding="utf-8")
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "RwkvTokenizer"})


def plamo_unigram(folder: Path) -> None:
    """Each line has a token, its score and its kind. The converter ends a turn at id 4."""
    trained = folder / "trained.model"
    ids = {"unk": 0, "bos": 1, "eos": 2, "pad": 3}
    options: dict[str, object] = {f"{role}_id": number for role, number in ids.items()}
    options |= {f"{role}_piece": f"<|plamo:{role}|>" for role in ids}
    train_sentencepiece(trained, TRAINED_TOKENS, byte_fallback=True, user_defined_symbols=["<|plamo:op|>"], **options)
    model = sentencepiece.SentencePieceProcessor(model_file=str(trained))
    trained.unlink()

    kinds = {"UNKNOWN": model.is_unknown, "CONTROL": model.is_control, "BYTE": model.is_byte}
    with (folder / "tokenizer.jsonl").open("w") as file:
        for number in range(model.vocab_size()):
            kind = next((kind for kind, applies in kinds.items() if applies(number)), "NORMAL")
            print(json.dumps([model.id_to_piece(number).replace("▁", " "), model.get_score(number), kind]), file=file)
    write_json(folder / "tokenizer_config.json", {f"{role}_token": f"<|plamo:{role}|>" for role in ids})
