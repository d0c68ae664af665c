"""Times seeded, ordinary questions over all the commands that answer one, and lists the slowest.

A question that is refused counts too. Those that need ../shared or a checkpoint are left out without them.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

from usage import ROOT, print_heading, racktwin, run_once

SHARED = ROOT.parent / "shared"
EXAMPLES = ROOT / "examples"
SLOWEST = 12

SYSTEMS = ("gb200-nvl72",) * 4 + ("gb300-nvl72", "hgx-b200", "hgx-h200", "hgx-h100")
ENGINES = ("", "", "--engine vllm", "--engine sglang")
# Each with a worker that holds it on any of those systems.
MODELS = {
    "llama-3.1-8b": "tp1",
    "qwen3-8b": "tp1",
    "gpt-oss-20b": "tp1",
    "qwen3-30b-a3b": "tp2",
    "qwen3-32b --precision fp8": "tp2",
    "llama-3.3-70b --precision fp8": "tp4",
    "gpt-oss-120b": "tp4",
    "qwen3-235b-a22b --precision fp8": "tp8",
    "minimax-m2.5": "tep8",
    "llama-3.1-405b --precision fp8": "tp8",
    "deepseek-r1": "dep16",
    "deepseek-v3.2": "dep16",
    "kimi-k2": "dep32",
    "deepseek-v4-pro": "dep32",
}
LENGTHS = (
    "--isl 128 --osl 128",
    "--isl 1024 --osl 1024",
    "--isl 2000 --osl 300",
    "--isl 8192 --osl 1024",
    "--isl 30000 --osl 500",
    "--isl 500:4000 --osl 100:800",
    "--isl mean=3000,p99=16000,max=28000 --osl mean=600,p99=3000,max=4000",
    "--isl 4000 --prefix-tokens 3000 --osl 200",
)
WORKLOADS = ("chat", "agent", "coding-agent", "documents", "reasoning")
TTFTS = ("", "--ttft 1s", "--ttft 2s", "--ttft 5s", "--ttft p90:3s", "--ttft p99:10s")
TPOTS = ("", "--tpot 15ms", "--tpot 20ms", "--tpot 30ms", "--tpot 50ms", "--tpot p99:40ms")
TRAINED = ("llama-3.1-8b", "llama-3.1-70b", "llama-3.1-405b", "deepseek-v3", "qwen3-235b-a22b", "kimi-k2")
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "alltoall")


class Asker:
    def __init__(self, seed: int, folder: Path, checkpoint: str) -> None:
        self.draws = Random(seed)
        self.folder = folder
        self.checkpoint = checkpoint

    def any(self, *choices: Sequence[object]) -> str:
        return " ".join(str(self.draws.choice(each)) for each in choices)

    def file(self, folder: Path, *patterns: str) -> str:
        found = sorted(path for pattern in patterns for path in folder.glob(pattern))
        return self.any(found) if found else ""

    def trace(self) -> str:
        real = self.file(SHARED / "traces", "Azure*.csv", "mooncake_*trace.jsonl", "coding_agent_*.jsonl")
        return real or str(EXAMPLES / "trace.csv")

    def system(self) -> str:
        return f"--system {self.any(SYSTEMS)}"

    def load(self, may_be_open: bool) -> str:
        if self.draws.random() < 0.3:
            sessions = [f"--sessions {count}" for count in (100, 1000, 5000)]
            return f"--workload {self.any(WORKLOADS, sessions + [''] * may_be_open)}"
        rates = [f"--request-rate {rate}/s" for rate in (5, 50, 500)]
        clients = [f"--concurrency {count}" for count in (16, 256, 2000)]
        return self.any(LENGTHS, rates + clients + ["", "", "", "--gpus 8", "--racks 4"] * may_be_open)

    def deployment(self) -> str:
        model, worker = self.draws.choice(list(MODELS.items()))
        count = self.draws.choice((1, 2, 4, 16))
        pools = (f"--workers {count}x{worker}", f"--prefill {2 * count}x{worker} --decode {count}x{worker}")
        return f"{model} {self.any(pools)} {self.system()}"

    def plan(self) -> str:
        is_traced = self.draws.random() < 0.1
        load = f"--trace {self.trace()}" if is_traced else self.load(may_be_open=True)
        extras = ("",) * 8 + ("--all-layouts", "--headroom 20%", "--survive tray", "--spec-tokens best")
        return f"plan {self.any(list(MODELS), ENGINES, TTFTS, TPOTS, extras)} {load} {self.system()}"

    def fleet(self) -> str:
        text = 'format = 1\nttft = "2s"\ntpot = "30ms"\ncurve = [0.3, 0.6, 1, 0.7]\ncurve_step = "6h"\n'
        for name in self.draws.sample([each.split()[0] for each in MODELS], 3):
            lengths = f"isl = {self.any((500, 2000, 8000))}\nosl = {self.any((100, 500))}"
            rate = json.dumps(f"{self.any((10, 50, 200))}/s")
            text += f'[[service]]\nname = "{name}"\nmodel = "{name}"\n{lengths}\nrequest_rate = {rate}\n'
        path = self.folder / f"fleet-{self.draws.getrandbits(32):x}.toml"
        path.write_text(text)
        return f"fleet {path}"

    def train(self) -> str:
        size = f"--racks {self.any((1, 8, 32, 128))} --global-batch {self.any((1024, 4096, 16384))}"
        more = self.any(("--seq-len 4096", "--seq-len 8192"), ("", "--tokens 15e12"))
        return f"train {self.any(TRAINED)} {size} {more} {self.system()}"

    def collective(self) -> str:
        size = f"--gpus {self.any((8, 72, 576, 4608))} {self.any(('', '--bytes 1G'))}"
        return f"collective {self.any(COLLECTIVES)} {size} {self.system()}"

    def with_file(self, command: str, folder: Path, *patterns: str) -> str:
        path = self.file(folder, *patterns)
        return path and f"{command} {path}"

    def with_checkpoint(self, command: str, flags: str) -> str:
        return self.checkpoint and f"{command} {self.checkpoint} {flags}"

    def questions(self) -> list[str]:
        racks = (1, 8, 100)
        kinds: list[tuple[int, Callable[[], str]]] = [
            (90, self.plan),
            (35, lambda: f"estimate {self.deployment()} {self.any(ENGINES)} {self.load(may_be_open=False)}"),
            (10, lambda: f"replay {self.deployment()} {self.trace()}"),
            (6, self.fleet),
            (14, self.train),
            (8, self.collective),
            (5, lambda: f"availability {self.deployment()}"),
            (5, lambda: f"site {self.file(EXAMPLES / 'sites', '*.toml')} --racks {self.any(racks)}"),
            (5, lambda: f"cost --racks {self.any(racks)} --utilization {self.any(('50%', '90%'))}"),
            (4, lambda: f"workload {self.trace()}"),
            (4, lambda: f"{self.with_file('job', EXAMPLES / 'jobs', '*.toml')} {self.system()}"),
            (3, lambda: self.with_file("check", SHARED / "cases" / "nccl-tests", "*.log")),
            (2, lambda: self.with_file("validate", SHARED / "measurements", "coll*.csv", "training.csv")),
            (1, lambda: self.with_file("validate", SHARED / "measurements", "serving_mi355x.csv")),
            (1, self.calibrate),
            (1, lambda: self.with_checkpoint("run", "--prompt Racks --workers tp3")),
            (1, lambda: self.with_checkpoint("precision", f"--text {ROOT / 'LICENSE'}")),
            (2, lambda: f"model {self.any(list(MODELS))}"),
            (1, lambda: f"system {self.any(SYSTEMS)}"),
            (1, lambda: "claims"),
            (1, lambda: "list"),
        ]
        return [" ".join(text.split()) for count, ask in kinds for _ in range(count) if (text := ask())]

    def calibrate(self) -> str:
        """The first runs of one engine, about as many as a user would bring."""
        table = SHARED / "measurements" / "serving.csv"
        if not table.exists():
            return ""
        heading, *rows = table.read_text().splitlines()
        path = self.folder / "runs.csv"
        path.write_text("\n".join([heading, *[row for row in rows if ",vllm," in row][:12]]) + "\n")
        return f"calibrate {path} --engine vllm --out {self.folder / 'mine.toml'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--checkpoint", default="", help="such as HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--only", default="", help="the questions that have this text")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asked = Asker(options.seed, Path(folder), options.checkpoint).questions()
        runs = [(run_once(racktwin(each), may_fail=True), each) for each in asked if options.only in each]
    runs.sort(key=lambda each: -each[0].cpu_s)
    refused = sum(usage.status not in (0, 3) for usage, _ in runs)
    median = statistics.median(usage.cpu_s for usage, _ in runs)
    print_heading(f"The slowest of {len(runs)} questions; {refused} were refused; median {median:.2f} CPU s")
    for usage, question in runs[:SLOWEST]:
        print(f"  {'':<30}{usage.wall_s:9.3f}{usage.cpu_s:9.3f}{usage.peak_mb:9.1f}   {question}")


if __name__ == "__main__":
    main()
