"""Check model checkpoints from a script, with the engine of the `shardlens` command.

    import shardlens
    shardlens.check("model").raise_for_status()
    shardlens.check_conversion("source", "converted").raise_for_status()

A source is a path, an http(s) URL, `hf://org/repo` or `s3://bucket/prefix`.
"""

from importlib.metadata import version

from ._commands import check, check_conversion, check_merge, diff, fingerprint, manifest, peek, read, scan, verify
from ._engine import Fields, InputError, ShardlensError
from ._results import CheckFailed, CheckIncomplete, Finding, Result, StatusError

__version__ = version("shardlens")

__all__ = [
    "CheckFailed",
    "CheckIncomplete",
    "Fields",
    "Finding",
    "InputError",
    "Result",
    "ShardlensError",
    "StatusError",
    "check",
    "check_conversion",
    "check_merge",
    "diff",
    "fingerprint",
    "manifest",
    "peek",
    "read",
    "scan",
    "verify",
]
