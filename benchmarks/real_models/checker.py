"""Runs Shardlens, and keeps a list of the results that are not as they must be."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from common import BINARY

Report = dict[str, Any]


def report_of(*arguments: object) -> Report:
    command = [BINARY, *map(str, arguments), "--json"]
    ran = subprocess.run(command, capture_output=True, text=True)
    if not ran.stdout:
        raise RuntimeError(f"{' '.join(command)} exited with {ran.returncode} and no report: {ran.stderr}")
    report: Report = json.loads(ran.stdout)
    return report


def alarms_in(report: Report) -> list[str]:
    """The messages of the warnings and errors."""
    # Only some of each repository is downloaded, which is rightly a warning.
    findings = [finding for finding in report["findings"] if finding["code"] != "partial-copy"]
    return [finding["message"] for finding in findings if finding["severity"] != "note"]


@dataclass
class Checker:
    surprises: list[str] = field(default_factory=list)

    def expect(self, status: str, *arguments: object, wrong: Mapping[str, str] | None = None) -> Report:
        """Runs a check. Another status, other wrong weights, or a pass with a warning is a surprise."""
        report = report_of(*arguments)
        causes = {weight["name"]: weight["cause"] for weight in report.get("wrong", [])}
        alarms = alarms_in(report)
        if (report["status"], causes) != (status, wrong or {}) or (status == "passed" and alarms):
            command = " ".join(map(str, arguments))
            self.surprises.append(f"{command}: {report['status']}, not {status}: {causes} {alarms}")
        return report
