"""GGUF files from llama.cpp: a mix for each type that it writes, with and without an importance matrix.

Only the rows of `down_proj` are a multiple of 256 long. So only it gets the K, IQ and TQ types, and the other
weights fall back to types with blocks of 32.
"""

from pathlib import Path

from real_models.calibration import passages
from real_models.gguf_tools import convert, measure_importance, quantize
from real_models.sources import CUT, instruct
from real_models.workspace import made

MIXES = ["Q8_0", "Q4_0", "Q4_K_M", "Q4_1", "Q5_0", "Q5_1", "Q6_K", "Q5_K_M", "Q3_K_M", "Q2_K", "IQ4_NL", "IQ4_XS"]
MIXES += ["TQ1_0", "TQ2_0"]
# These types are asked for by a part of the tensors' names. No mix gives the first two to a model without experts,
# and the mix Q1_0 refuses rows that are no multiple of 128 long.
TYPES_BY_NAME = {"MXFP4": "blk", "NVFP4": "blk", "Q1_0": "ffn_down"}
# The search for lattice points is slow, so these get the cut model. IQ2_M is the mix that uses the type IQ2_S.
LATTICE_MIXES = ["IQ3_S", "IQ3_XXS", "IQ2_M", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"]
LATTICE_MIXES_WITHOUT_IMPORTANCE = ["IQ3_S"]
REQUANTIZED_MIXES = ["Q4_0", "Q5_1", "Q4_K_M", "Q6_K", "IQ4_XS"]


def importance_of(name: str, model: Path) -> Path:
    text = made("calibration.txt", lambda out: out.write_text("\n".join(passages())))
    return measure_importance(name, model, text, "--ctx-size", 128, "--chunks", 4, "--no-ppl")


def quantize_directly() -> None:
    bf16 = convert("llama-cpp-BF16.gguf", instruct(), "bf16")
    importance = importance_of("importance.gguf", bf16)
    for label, options in [("", []), ("-imatrix", ["--imatrix", str(importance)])]:
        for mix in MIXES:
            quantize(f"llama-cpp-{mix}{label}.gguf", bf16, mix, *options)
        for dtype, tensors in TYPES_BY_NAME.items():
            quantize(f"llama-cpp-{dtype}{label}.gguf", bf16, "Q8_0", "--tensor-type", f"{tensors}={dtype}", *options)


def quantize_to_lattices() -> None:
    bf16 = convert(f"llama-cpp-BF16{CUT}.gguf", instruct(cut=True), "bf16")
    importance = importance_of(f"importance{CUT}.gguf", bf16)
    for mix in LATTICE_MIXES_WITHOUT_IMPORTANCE:
        quantize(f"llama-cpp-{mix}{CUT}.gguf", bf16, mix)
    for mix in LATTICE_MIXES:
        quantize(f"llama-cpp-{mix}-imatrix{CUT}.gguf", bf16, mix, "--imatrix", importance)


def quantize_twice() -> None:
    f16 = convert("llama-cpp-F16.gguf", instruct(), "f16")
    q8_0 = convert("llama-cpp-Q8_0-by-converter.gguf", instruct(), "q8_0")
    quantize("llama-cpp-Q8_0-via-F16.gguf", f16, "Q8_0")
    for mix in REQUANTIZED_MIXES:
        quantize(f"llama-cpp-{mix}-via-F16.gguf", f16, mix)
        quantize(f"llama-cpp-{mix}-via-Q8_0.gguf", q8_0, mix, "--allow-requantize")


if __name__ == "__main__":
    quantize_directly()
    quantize_twice()
    quantize_to_lattices()
