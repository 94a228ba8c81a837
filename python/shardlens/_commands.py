"""One function for each command. Any other flag of a command is a keyword too: `partition="cpu"`, `reuse=True`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from . import _engine
from ._results import Result, run_check

if TYPE_CHECKING:
    from _typeshed import StrPath

    from ._engine import Option, Progress


def check(
    source: StrPath,
    *,
    root: StrPath | None = None,
    depth: Literal["headers", "hash", "values"] = "values",
    receipt: StrPath | None = None,
    public_key: StrPath | None = None,
    trusted_roots: StrPath | None = None,
    progress: Progress = True,
    **options: Option,
) -> Result:
    """Checks all that can be checked of one source: its manifest, its digests, whether it loads, and its values.

    With `receipt`, it also writes the digests of a folder's files and tensors there, unless the check fails.
    """
    options.update(public_key=public_key, trusted_roots=trusted_roots)
    return run_check("check", [source], {"root": root, "depth": depth, "receipt": receipt, **options}, progress)


def peek(source: StrPath, *, progress: Progress = True, **options: Option) -> Result:
    """What a checkpoint holds and whether it will load, from its headers and configs alone."""
    return run_check("peek", [source], options, progress)


def verify(
    source: StrPath,
    *,
    root: StrPath | None = None,
    depth: Literal["headers", "hash"] = "hash",
    public_key: StrPath | None = None,
    trusted_roots: StrPath | None = None,
    progress: Progress = True,
    **options: Option,
) -> Result:
    """Checks files against what a manifest, a receipt, the Hub or its cache claims of them.

    With `public_key` or `trusted_roots`, here and in `check`, the folder's `model.sig` must come from that signer.
    """
    options.update(public_key=public_key, trusted_roots=trusted_roots)
    return run_check("verify", [source], {"root": root, "depth": depth, **options}, progress)


def scan(source: StrPath, *, progress: Progress = True, **options: Option) -> Result:
    """Reads every weight, and reports its statistics and health."""
    return run_check("scan", [source], options, progress)


def diff(
    base: StrPath,
    other: StrPath,
    *,
    only_changed: Sequence[str] = (),
    must_change: Sequence[str] = (),
    ignore: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    progress: Progress = True,
    **options: Option,
) -> Result:
    """Compares two checkpoints tensor by tensor. Either may be a receipt."""
    patterns: dict[str, Option] = {"only_changed": only_changed, "must_change": must_change, "ignore": ignore}
    return run_check("diff", [base, other], {**patterns, "rename": rename, **options}, progress)


def check_merge(
    base: StrPath, merged: StrPath, adapter: StrPath, *, progress: Progress = True, **options: Option
) -> Result:
    """Proves that `merged` is `base` plus the LoRA `adapter`."""
    return run_check("check-merge", [base, merged], {"adapter": adapter, **options}, progress)


def check_conversion(
    source: StrPath,
    converted: StrPath,
    *,
    ignore: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    progress: Progress = True,
    **options: Option,
) -> Result:
    """Proves that `converted` differs from `source` only as its format explains.

    The field `proof` counts the weights that are `equal`, `rounded` and only `close`.
    """
    return run_check("check-conversion", [source, converted], {"ignore": ignore, "rename": rename, **options}, progress)


def fingerprint(source: StrPath, *, progress: Progress = True, **options: Option) -> Result:
    """One digest of all tensors, in the field `fingerprint`, and one for each model in `models`."""
    return run_check("fingerprint", [source], options, progress)


def manifest(
    folder: StrPath,
    output: StrPath | None = None,
    *,
    tensors: bool = False,
    progress: Progress = True,
    **options: Option,
) -> Result:
    """Hashes a folder, and writes its manifest to `output`. With `tensors`, that is a receipt."""
    return run_check("manifest", [folder], {"output": output, "tensors": tensors, **options}, progress)


def sign(folder: StrPath, private_key: StrPath, *, progress: Progress = True, **options: Option) -> Result:
    """Hashes a folder, and writes its OpenSSF model signature, `model.sig`."""
    return Result(_engine.run("sign", [folder], {"private_key": private_key, **options}, progress))
