"""What the wheel adds to the native time: for a call from Python, and for starting the installed command.

After `make test-python` and `make bench`:
    PYTHONPATH=build-wheel/installed python3 bench/python_overhead.py
"""

import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import racktwin

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 300
QUESTIONS: dict[str, dict[str, Any]] = {
    "system": {},
    "model": {"model": "deepseek-r1"},
    "estimate": {"model": "llama-3.1-70b", "workers": "tp4", "isl": 1024, "osl": 1024, "concurrency": 64},
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report(name: str, native: Callable[[], float], ours: Callable[[], float]) -> None:
    """The two take turns, so that both meet the same load on the machine."""
    pairs = [(native(), ours()) for _ in range(ROUNDS)]
    before, after = (min(times) for times in zip(*pairs, strict=True))
    typical = statistics.median(second - first for first, second in pairs)
    print(f"{name:<24}" + "".join(f"{1e3 * each:14.3f}" for each in (before, after, after - before, typical)))


def compare_calls(command: str, options: dict[str, Any]) -> None:
    words = [str(word) for option in options.items() for word in option]
    timer = [str(ROOT / "build/library_call_timer"), command, *words]
    with subprocess.Popen(timer, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:

        def native() -> float:
            assert child.stdin and child.stdout
            child.stdin.write(b"\n")
            return float(child.stdout.readline())

        # Reading a key makes Python parse the JSON too.
        report(
            f"{command}()", native, partial(seconds, lambda: getattr(racktwin, command)(**options)["schema"])
        )


def start(command: Path) -> float:
    return seconds(lambda: subprocess.run([command, "system"], stdout=subprocess.DEVNULL, check=True))


def main() -> None:
    headings = ("best native", "best wheel", "added", "median added")
    print(f"{'ms; target: adds under 1':<24}" + "".join(f"{each:>14}" for each in headings))
    for command, options in QUESTIONS.items():
        compare_calls(command, options)
    installed = ROOT / "build-wheel/installed/bin/racktwin"
    report("racktwin system, cold", partial(start, ROOT / "build/racktwin"), partial(start, installed))


if __name__ == "__main__":
    main()
