"""NumPy's indices, and the ranges of `read`, as the engine takes them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from ._engine import InputError

if TYPE_CHECKING:
    from types import EllipsisType

    AxisIndex = SupportsIndex | slice | EllipsisType | None

_NO_END = 2**64 - 1


def split_index(index: Any, shape: Sequence[int]) -> tuple[list[tuple[int, int, int]], tuple[Any, ...]]:
    """A rising start, end and step to read along each axis, and the index that makes of those what was asked for."""
    entries = list(index) if isinstance(index, tuple) else [index]
    ellipses = [place for place, entry in enumerate(entries) if entry is ...]
    unnamed_axes = len(shape) - sum(entry is not None and entry is not ... for entry in entries)
    if unnamed_axes < 0 or len(ellipses) > 1:
        raise IndexError(f"too many indices for the shape {tuple(shape)}")
    place = ellipses[0] if ellipses else len(entries)
    entries[place : place + 1] = [slice(None)] * unnamed_axes

    slices: list[tuple[int, int, int]] = []
    afterwards: list[Any] = []
    for entry in entries:
        if entry is None:
            afterwards.append(None)
        elif isinstance(entry, slice):
            kept = range(shape[len(slices)])[entry]
            slices.append(_rising(kept))
            afterwards.append(slice(None, None, 1 if kept.step > 0 else -1))
        else:
            position = _position(entry, shape[len(slices)])
            slices.append((position, position + 1, 1))
            afterwards.append(0)
    # With an ellipsis, NumPy gives an array even where one value is left.
    return slices, (*afterwards, ...) if ellipses else tuple(afterwards)


def _rising(kept: range) -> tuple[int, int, int]:
    if not kept:
        return 0, 0, 1
    first, last = sorted((kept[0], kept[-1]))
    return first, last + 1, abs(kept.step) if first < last else 1


def _position(entry: Any, size: int) -> int:
    try:
        position = operator.index(entry)
    except TypeError:
        position = None
    # NumPy takes a boolean for a mask.
    if position is None or isinstance(entry, bool):
        raise IndexError(f"a weight takes integers, slices, ... and None as indices, but no {type(entry).__name__}")
    if not -size <= position < size:
        raise IndexError(f"index {position} is out of bounds for an axis of size {size}")
    return position % size


def span(part: slice | range | None) -> tuple[int, int] | None:
    """The start and end of some rows, columns or samples."""
    if part is None:
        return None
    if not isinstance(part, (slice, range)):
        raise InputError(f"rows and columns are given as a slice or a range, and {part!r} is neither")
    if part.step not in (None, 1):
        raise InputError(f"rows and columns are read without gaps, so the step cannot be {part.step}")
    return from_start(part.start or 0), _NO_END if part.stop is None else from_start(part.stop)


def from_start(index: SupportsIndex) -> int:
    """A row, column, sample or expert."""
    try:
        position = operator.index(index)
    except TypeError:
        raise InputError(f"rows, columns and experts are counted in integers, and {index!r} is none") from None
    if position < 0:
        raise InputError(f"rows, columns and experts are never counted from the end, as {position} would be")
    return min(position, _NO_END)
