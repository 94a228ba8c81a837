"""Check model checkpoints from a script, with the engine of the `shardlens` command.

    import shardlens
    shardlens.check("model").raise_for_status()
    shardlens.check_conversion("source", "converted").raise_for_status()
    rows = shardlens.open("model")["lm_head.weight"][:64]

A source is a path, an http(s) URL, `hf://org/repo` or `s3://bucket/prefix`.
"""

from . import _native
from ._commands import check, check_conversion, check_merge, diff, fingerprint, manifest, peek, scan, sign, verify
from ._engine import Fields, InputError, ShardlensError
from ._model import Model, UnknownWeight, Weight, read
from ._model import open as open
from ._results import CheckFailed, CheckIncomplete, Finding, Result, StatusError

__version__ = _native.VERSION

# Without `open`, so that `import *` leaves Python's own in place.
__all__ = [
    "CheckFailed",
    "CheckIncomplete",
    "Fields",
    "Finding",
    "InputError",
    "Model",
    "Result",
    "ShardlensError",
    "StatusError",
    "UnknownWeight",
    "Weight",
    "check",
    "check_conversion",
    "check_merge",
    "diff",
    "fingerprint",
    "manifest",
    "peek",
    "read",
    "scan",
    "sign",
    "verify",
]
