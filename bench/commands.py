"""Times whole commands, from a cold process, beside the targets that they are held to.

Usage: python3 bench/commands.py [--largest REQUESTS]
"""

import argparse
import os
import random
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

RACKTWIN = Path(__file__).resolve().parent.parent / "build" / "racktwin"
PLAN = "plan deepseek-ai/DeepSeek-R1 --precision fastest --isl 8192 --osl 1024 --ttft 2s --tpot 20ms"
ESTIMATE = "estimate llama-3.1-70b --workers tp4 --isl 1024 --osl 1024 --concurrency 64"


@dataclass(frozen=True, order=True)
class Usage:
    wall_s: float
    cpu_s: float
    peak_mb: float


def measure(arguments: str, repeats: int) -> Usage:
    """The quickest of `repeats` runs."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen([RACKTWIN, *arguments.split()], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise SystemExit(f"racktwin {arguments} failed")
        runs.append(
            Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
        )
    return min(runs)


def report(name: str, usage: Usage, note: str) -> None:
    print(f"{name:<32}{usage.wall_s:9.3f}{usage.cpu_s:9.3f}{usage.peak_mb:9.0f}  {note}", flush=True)


def write_trace(path: Path, requests: int) -> None:
    """Poisson arrivals at 20 a second, with lengths like those of chat traffic."""
    draws = random.Random(1)
    now = 0.0
    with path.open("w") as file:
        file.write("timestamp_s,input_tokens,output_tokens\n")
        for _ in range(requests):
            now += draws.expovariate(20)
            file.write(f"{now:.6f},{draws.randint(100, 2200)},{draws.randint(20, 400)}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest", type=int, default=10_000_000, help="requests in the longest replay")
    largest = parser.parse_args().largest

    print(f"{'':<32}{'wall s':>9}{'CPU s':>9}{'peak MB':>9}")
    for system in ("gb200-nvl72", "hgx-h100"):
        report(f"plan, {system}", measure(f"{PLAN} --system {system}", 3), "target: about 1 s, 200 MB")
    report("plan, one thread", measure(f"{PLAN} --threads 1", 3), "")
    report("estimate", measure(ESTIMATE, 10), "target: about 0.05 s")

    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.csv"
        requests = 100_000
        while requests <= largest:
            write_trace(trace, requests)
            usage = measure(f"replay llama-3.1-70b {trace} --precision fp8 --workers 4xtp2 --threads 1", 1)
            report(f"replay, {requests:,} requests", usage, f"{requests / usage.cpu_s:,.0f} a CPU second")
            requests *= 10


if __name__ == "__main__":
    main()
