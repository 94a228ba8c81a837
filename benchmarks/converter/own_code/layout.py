"""Describes a model by its config and the shapes of its tensors."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from converter.configs import Settings
from converter.published import Checkpoint
from converter.tokenizer_files import Writer, byte_bpe

# A name may stand for several, as in a shell: `{0..3}` or `{gate,up}`. A plain number is a vector's length.
Shapes = dict[str, int | tuple[int, ...]]


@dataclass(frozen=True)
class Layout:
    model_class: str
    config: Settings
    shapes: Shapes
    tokenizer: Writer = byte_bpe
    # Puts in what random floats cannot stand for.
    finish: Callable[[Checkpoint], None] | None = None

    def tensors(self) -> dict[str, int | tuple[int, ...]]:
        return {name: shape for pattern, shape in self.shapes.items() for name in expanded(pattern)}


def expanded(pattern: str) -> Iterator[str]:
    braces = re.search(r"\{(.*?)\}", pattern)
    if not braces:
        yield pattern
        return
    first, is_range, last = braces[1].partition("..")
    for choice in range(int(first), int(last) + 1) if is_range else braces[1].split(","):
        yield from expanded(f"{pattern[: braces.start()]}{choice}{pattern[braces.end() :]}")


def under(prefix: str, *parts: Shapes) -> Shapes:
    return {f"{prefix}.{name}": shape for part in parts for name, shape in part.items()}


def weights(modules: Shapes) -> Shapes:
    return {f"{module}.weight": shape for module, shape in modules.items()}


def biased(modules: Shapes) -> Shapes:
    """Each module's weight, and a bias for each of its rows."""
    biases: Shapes = {
        f"{module}.bias": shape if isinstance(shape, int) else shape[0] for module, shape in modules.items()
    }
    return weights(modules) | biases
