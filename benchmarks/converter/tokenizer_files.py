"""Small real tokenizers, of each kind that the converter reads. Each function writes one into a folder."""

import io
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers
import transformers
from real_models.calibration import passages

# The rows of each embedding, of which most tokenizers leave some unused. Mamba 2 needs a multiple of 16.
VOCABULARY = 656
TRAINED_TOKENS = 600

CHAT_TEMPLATE = """\
{%- for message in messages %}
{{- '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
{{- '<|im_start|>assistant\\n' }}
{%- endif %}
"""
TURN_TOKENS = ["<|im_start|>", "<|im_end|>"]
# Some classes of the converter look these up by their text.
LOOKED_UP = ["<|endoftext|>", "<|startoftext|>", "<unk>", "[gMASK]", "<|user|>", "<|observation|>", "<|eot|>"]
# Added tokens that are not special. The converter takes the last two for control tokens, always or in Laguna.
PLAIN_ADDED = ["<think>", "</think>", "    ", "<|fim_pad|>", "</assistant>"]

Writer = Callable[[Path], Any]


def text() -> list[str]:
    return [*passages(), "naïve café, Привет, 你好"]


def saved(tokenizer: Any, folder: Path) -> Any:
    tokenizer.save_pretrained(folder)
    return tokenizer


def trained_byte_bpe(special_tokens: Sequence[str] = ()) -> Any:
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(text(), TRAINED_TOKENS, show_progress=False, special_tokens=list(special_tokens))
    return tokenizers.Tokenizer.from_str(tokenizer.to_str())


def byte_bpe(folder: Path, *, adds_bos: bool = True) -> Any:
    """As in Llama 3, or without BOS as in Qwen: the special tokens come after the trained ones."""
    core = trained_byte_bpe()
    core.add_special_tokens([*LOOKED_UP, *TURN_TOKENS])
    core.add_tokens([tokenizers.AddedToken(token, normalized=False) for token in PLAIN_ADDED])
    bos = "<|startoftext|>"
    if adds_bos:
        first = tokenizers.processors.TemplateProcessing(
            single=f"{bos} $A", pair=f"{bos} $A {bos}:1 $B:1", special_tokens=[(bos, core.token_to_id(bos))]
        )
        core.post_processor = tokenizers.processors.Sequence([core.post_processor, first])
    roles = {"bos_token": bos, "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    tokenizer = transformers.TokenizersBackend(tokenizer_object=core, **roles)  # type: ignore[no-untyped-call]
    tokenizer.chat_template = CHAT_TEMPLATE
    return saved(tokenizer, folder)


def roberta_bpe(folder: Path) -> Any:
    """Byte BPE for an encoder, which puts a token on either side of the text."""
    model = json.loads(trained_byte_bpe(["<s>", "<pad>", "</s>", "<unk>", "<mask>"]).to_str())["model"]
    merges: list[Any] = [tuple(pair) for pair in model["merges"]]
    return saved(transformers.RobertaTokenizer(vocab=model["vocab"], merges=merges), folder)


def wordpiece(folder: Path) -> Any:
    trained = tokenizers.BertWordPieceTokenizer()
    trained.train_from_iterator(text(), TRAINED_TOKENS, min_frequency=1, show_progress=False)
    return saved(transformers.BertTokenizer(vocab=trained.get_vocab()), folder)


def train_sentencepiece(file: Path, size: int, **options: Any) -> None:
    model = io.BytesIO()
    options |= {"vocab_size": size, "hard_vocab_limit": False, "num_threads": 1, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(text()), model_writer=model, **options)
    file.write_bytes(model.getvalue())


def llama_tokenizer(folder: Path, size: int) -> Any:
    # The converter has fixed ids for Nemotron's padding and unknown tokens (0, 1), and Gemma's end of a turn (107).
    reserved = [f"<unused{number}>" for number in range(102)]
    train_sentencepiece(
        folder / "tokenizer.model",
        size,
        model_type="bpe",
        byte_fallback=True,
        normalization_rule_name="identity",
        user_defined_symbols=[*reserved, *TURN_TOKENS],
        **{"pad_id": 0, "unk_id": 1, "bos_id": 2, "eos_id": 3},
    )
    options: dict[str, Any] = {
        "eos_token": "<|im_end|>",
        "pad_token": "<pad>",
        "add_bos_token": True,
        "chat_template": CHAT_TEMPLATE,
    }
    return transformers.LlamaTokenizer.from_pretrained(folder, **options)


def list_added_tokens(tokenizer: Any, folder: Path) -> None:
    """Transformers 4 listed them in its config, and beside a SentencePiece model the converter looks only there."""
    file = folder / "tokenizer_config.json"
    added = {number: token.__getstate__() for number, token in tokenizer.added_tokens_decoder.items()}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"added_tokens_decoder": added}, indent=2))


def sentencepiece_bpe(folder: Path) -> Any:
    tokenizer = llama_tokenizer(folder, TRAINED_TOKENS)
    tokenizer.add_tokens(["<|tool|>"], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    list_added_tokens(saved(tokenizer, folder), folder)
    return tokenizer


def fallback_bpe(folder: Path) -> Any:
    """SentencePiece's BPE in `tokenizer.json` alone. The converter pads none of it, so it fills the embedding."""
    markers = ["<|channel>", "<channel|>"]
    tokenizer = llama_tokenizer(folder, VOCABULARY - len(markers))
    tokenizer.add_tokens(markers, special_tokens=True)
    saved(tokenizer, folder)
    (folder / "tokenizer.model").unlink()
    return tokenizer


def t5_unigram(folder: Path) -> Any:
    train_sentencepiece(folder / "spiece.model", TRAINED_TOKENS, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    return saved(transformers.T5Tokenizer.from_pretrained(folder, extra_ids=10), folder)


def xlm_roberta_unigram(folder: Path) -> Any:
    """Its ids are those of the SentencePiece model, moved up by one to make room for `<pad>`."""
    file = folder / "sentencepiece.bpe.model"
    train_sentencepiece(file, TRAINED_TOKENS)
    model = sentencepiece.SentencePieceProcessor(model_file=str(file))
    pieces = [(model.id_to_piece(number), model.get_score(number)) for number in range(3, model.vocab_size())]
    first = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")]
    return saved(transformers.XLMRobertaTokenizer(vocab=[*first, *pieces, ("<mask>", 0.0)]), folder)


def no_tokenizer(folder: Path) -> None:
    """For a class that reads only a tokenizer with code of its own."""


byte_bpe_without_bos = partial(byte_bpe, adds_bos=False)

# Each kind, and the types of model that have it. All others have `byte_bpe`.
USERS: dict[Writer, str] = {
    byte_bpe_without_bos: "bloom falcon gpt2 gpt_bigcode gpt_neox granite mamba mamba2 mpt olmo phi qwen2 qwen2_moe "
    "qwen3 qwen3_5_moe_text qwen3_5_text qwen3_moe qwen3_next stablelm starcoder2",
    roberta_bpe: "modernbert roberta",
    wordpiece: "bert camembert distilbert nomic_bert",
    sentencepiece_bpe: "bitnet ernie4_5 ernie4_5_moe gemma gemma2 gemma3_text gemma3n_text minicpm3 mistral mixtral "
    "nemotron paddleocr_vl_text phi3 phimoe",
    fallback_bpe: "gemma4_text gemma4_unified_text jamba",
    t5_unigram: "mt5 t5 umt5",
    xlm_roberta_unigram: "xlm-roberta",
    no_tokenizer: "hunyuan_v1_moe",
}


def writer_for(model_type: str) -> Writer:
    return next((writer for writer, users in USERS.items() if model_type in users.split()), byte_bpe)
