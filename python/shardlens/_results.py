"""What a check returns."""

from __future__ import annotations

import html
import tempfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from . import _engine
from ._engine import Fields, ShardlensError

if TYPE_CHECKING:
    from _typeshed import StrPath

    from ._engine import Option, Progress

_FINDINGS_IN_ERROR = 5


class Finding(Protocol):
    """One cause. `get("file")` and `get("tensor")` tell what it is about, where that applies."""

    code: str
    severity: Literal["error", "warning", "note"]
    message: str

    def get(self, name: str, default: Any = None) -> Any: ...


class StatusError(ShardlensError):
    """A check did not pass."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        causes = [finding.message for finding in self.result.findings if finding.severity != "note"]
        return "\n".join([f"the check is {self.result.status}:", *causes[:_FINDINGS_IN_ERROR]])


class CheckFailed(StatusError):
    """A check found a fault."""


class CheckIncomplete(StatusError):
    """A check found no fault, but could not cover all that it was asked to."""


class Result(Fields):
    """A verdict, with every field of the command's JSON."""

    status: Literal["passed", "failed", "incomplete"]
    findings: list[Finding]

    def __init__(self, fields: dict[str, Any], bundle: bytes | None = None) -> None:
        super().__init__(fields)
        self._bundle = bundle

    def __repr__(self) -> str:
        return f"<shardlens.Result: {self.status}, {len(self.findings)} findings>"

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert shardlens.verify(...)` means what it says."""
        return self.status == "passed"

    def raise_for_status(self) -> Result:
        """Raises `CheckFailed` or `CheckIncomplete` unless it passed, and else returns itself."""
        if self.status == "failed":
            raise CheckFailed(self)
        if self.status != "passed":
            raise CheckIncomplete(self)
        return self

    def link(self, *, viewer_url: str | None = None, strip_paths: bool = False) -> str:
        """An address that holds the whole result, with only the free text that the check was told to `include`."""
        with tempfile.TemporaryDirectory() as folder:
            answer = self._share(Path(folder), {"link": True, "viewer_url": viewer_url, "strip_paths": strip_paths})
        return str(answer["link"])

    def markdown(self, *, strip_paths: bool = False) -> str:
        """A summary for a pull request or a model card."""
        return self._export("markdown", strip_paths)

    def html(self, *, strip_paths: bool = False) -> str:
        """A page that opens offline."""
        return self._export("html", strip_paths)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook.
        style = "width: 100%; height: 32rem; border: 0"
        return f'<iframe sandbox title="Shardlens" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'

    def _export(self, kind: str, strip_paths: bool) -> str:
        with tempfile.TemporaryDirectory() as folder:
            exported = Path(folder, kind)
            self._share(Path(folder), {kind: exported, "strip_paths": strip_paths})
            return exported.read_text(encoding="utf-8")

    def _share(self, folder: Path, options: Mapping[str, Option]) -> dict[str, Any]:
        if self._bundle is None:
            raise ShardlensError("this result has no report to share")
        bundle = folder / "bundle.json"
        bundle.write_bytes(self._bundle)
        return _engine.run("share", [bundle], options, progress=False)


def run_check(command: str, arguments: Sequence[StrPath], options: Mapping[str, Option], progress: Progress) -> Result:
    """Runs a command, and keeps what it would share, so that a link needs no second run."""
    with tempfile.TemporaryDirectory() as folder:
        wanted = options.get("bundle")
        bundle = Path(wanted) if isinstance(wanted, (str, PathLike)) else Path(folder, "bundle.json")
        answer = _engine.run(command, arguments, {**options, "bundle": bundle}, progress)
        return Result(answer, bundle.read_bytes())
