"""Measures a command as a whole cold process."""

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RACKTWIN = Path(os.environ.get("RACKTWIN_BUILD", ROOT / "build")) / "racktwin"

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str
    status: int = 0


def racktwin(arguments: str, *paths: Path) -> Command:
    return [RACKTWIN, *arguments.split(), *paths]


def run_once(command: Command, environment: Mapping[str, str] | None = None, may_fail: bool = False) -> Usage:
    """GNU time reads the peak, because a child of Python inherits Python's own."""
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            ["time", "--quiet", "--format=%M", f"--output={peak.name}", *command],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=environment,
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
        output.seek(0)
        text = output.read()
        if status != 0 and not may_fail:
            raise SystemExit(f"{text[-2000:]}\n{' '.join(map(str, command))} failed")
        cpu_s = usage.ru_utime + usage.ru_stime
        return Usage(wall_s, cpu_s, int(peak.read()) * 1024 / 1e6, text, os.waitstatus_to_exitcode(status))


def least(runs: Sequence[Usage]) -> Usage:
    """The least times, which other work on the machine disturbs least, and the highest peak."""
    return Usage(
        min(run.wall_s for run in runs),
        min(run.cpu_s for run in runs),
        max(run.peak_mb for run in runs),
        runs[0].output,
    )


def measure(command: Command, repeats: int, environment: Mapping[str, str] | None = None) -> Usage:
    return least([run_once(command, environment) for _ in range(repeats)])


def print_heading(title: str) -> None:
    print(f"\n{title}\n  {'':<30}{'wall s':>9}{'CPU s':>9}{'peak MB':>9}   ratios of the three")


def print_row(name: str, usage: Usage, against: Usage | None = None, note: str = "") -> None:
    ratios = ""
    if against:
        pairs = (usage.wall_s, against.wall_s), (usage.cpu_s, against.cpu_s), (usage.peak_mb, against.peak_mb)
        ratios = "".join(f"{own / other:7.1f}x" for own, other in pairs)
    figures = f"{usage.wall_s:9.3f}{usage.cpu_s:9.3f}{usage.peak_mb:9.1f}"
    print(f"  {name:<30}{figures}{ratios:<24}  {note}".rstrip(), flush=True)
