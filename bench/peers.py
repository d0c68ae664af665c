"""Asks racktwin, AIConfigurator and AISimulate the same questions, and prints their costs as ratios to ours.

The peers are run only through their commands, offline. docs/performance.md says how to install them.
"""

import argparse
import csv
import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any

from usage import ROOT, Command, Usage, measure, print_heading, print_row, racktwin

Json = dict[str, Any]

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "racktwin"
LLAMA = "nvidia/Llama-3.1-70B-Instruct-FP8"
# The peers ship this checkpoint's config, which has DeepSeek-R1's shape.
DEEPSEEK = "nvidia/DeepSeek-V3.1-NVFP4"
OUR_REPEATS = 10
# AISimulate's own budget is 320 trials, each a simulation of some seconds.
TRIALS = 4
BLOCK_TOKENS = 512
# So few that a run of them is all start-up.
START_UP_REQUESTS = 10
SESSION_COPIES = 5
LLAMA_CONTEXT = 131_072


@dataclass(frozen=True)
class Peers:
    environment: Path
    scratch: Path

    def run(self, command: Command, repeats: int) -> Usage:
        """In a network namespace with no way out, and free to keep its compiled bytecode."""
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        offline = ["unshare", "--map-root-user", "--net", *command]
        return measure(offline, repeats, variables | {"HF_HUB_OFFLINE": "1"})

    def aiconfigurator(self, arguments: str, repeats: int = 1) -> Usage:
        return self.run([self.environment / "bin" / "aiconfigurator", "cli", *arguments.split()], repeats)

    def aisimulate(self, verb: str, question: Json, repeats: int = 1) -> Usage:
        config = self.scratch / "question.yaml"
        config.write_text(json.dumps(question))
        program = self.environment / "bin" / "aisimulate"
        return self.run([program, verb, "-c", config, "--output-dir", self.answers, "--overwrite"], repeats)

    @property
    def answers(self) -> Path:
        return self.scratch / "answers"

    def versions(self) -> str:
        listed = subprocess.check_output([self.environment / "bin" / "pip", "freeze"], text=True).split()
        return ", ".join(each for each in listed if each.startswith(("aiconfigurator==", "aisimulate==")))


def llama_on(backend: str, worker: Json) -> Json:
    engine = {"mode": "aggregated", "model": LLAMA, "hardware": "gb200", "backend": backend}
    return engine | {"workers": {"aggregated": worker}}


def compare_estimates(peers: Peers) -> None:
    print_heading("One estimate: Llama 3.1 70B in FP8 on 4 GB200, 64 clients, 1,024 tokens in and out")
    load = "--isl 1024 --osl 1024"
    asked = f"estimate llama-3.1-70b --precision fp8 --workers tp4 {load} --concurrency 64 --requests 192"
    ours = measure(racktwin(asked), OUR_REPEATS)
    print_row("racktwin", ours, note="192 requests simulated")
    theirs = peers.aiconfigurator(f"estimate --model {LLAMA} --system gb200 --tp 4 --bs 64 {load}", 2)
    print_row("aiconfigurator cli estimate", theirs, ours)
    traffic = {
        "source": {"type": "synthetic", "input_tokens": 1024, "output_tokens": 1024},
        "load": {"type": "concurrency", "concurrency": 64},
        "stop": {"requests": 192},
    }
    question = {"traffic": traffic, "engine": llama_on("trtllm", {"parallelism": {"tensor": 4}})}
    print_row("aisimulate predict", peers.aisimulate("predict", question, 2), ours, "192 requests simulated")


def compare_searches(peers: Peers) -> None:
    print_heading("A search: DeepSeek in NVFP4 on 72 GB200, 8,192 in and 1,024 out, TTFT 2 s, TPOT 20 ms")
    load = "--isl 8192 --osl 1024"
    asked = f"plan deepseek-r1 --precision nvfp4 --all-layouts {load} --ttft 2s --tpot 20ms --json"
    ours = measure(racktwin(asked), OUR_REPEATS)
    found = json.loads(ours.output)["results"][0]
    print_row("racktwin", ours, note=f"{found['evaluated']:,} screened, {found['simulated']} simulated")

    theirs = peers.aiconfigurator(
        f"default --model {DEEPSEEK} --system gb200 --total-gpus 72 {load} --ttft 2000 --tpot 20"
    )
    results = sum(map(int, re.findall(r"completed with (\d+) results", theirs.output)))
    print_row("aiconfigurator cli default", theirs, ours, f"{results:,} results")

    any_layout = {"parallelism": {"preset": "default"}}
    question = {
        "traffic": {
            "source": {"type": "synthetic", "input_tokens": 8192, "output_tokens": 1024},
            "load": {"type": "concurrency", "concurrency": {"choices": [256, 512, 1024, 2048]}},
            "stop": {"requests_per_load_unit": 2},
        },
        "engine": {
            "mode": {"choices": ["aggregated", "disaggregated"]},
            "model": DEEPSEEK,
            "hardware": "gb200",
            "backend": "trtllm",
            # It has no timings of latent attention in FP8 on GB200. AIConfigurator falls back to this itself.
            "fmha_quant_mode": "bfloat16",
            "context_length": 8192 + 1024,
            "workers": {"aggregated": any_layout, "prefill": any_layout, "decode": any_layout},
        },
        "evaluation": {"sla": {"ttft_ms": 2000, "itl_ms": 20}},
        "optimization": {"target": "goodput", "constraints": {"max_candidate_gpus": 72}},
        "optimizer": {
            "algorithm": "random",
            "max_trials": TRIALS,
            "parallelism": len(os.sched_getaffinity(0)),
        },
    }
    print_row("aisimulate recommend", peers.aisimulate("recommend", question), ours, f"{TRIALS} trials")


def azure_as_mooncake(path: Path) -> list[str]:
    """AISimulate does not read Azure's format. No two of these prompts share a block."""
    with path.open() as file:
        rows = list(csv.DictReader(file))
    times = [datetime.fromisoformat(row["TIMESTAMP"][:26]) for row in rows]
    blocks = count()
    return [
        json.dumps(
            {
                "timestamp": (time - times[0]).total_seconds() * 1000,
                "input_length": int(row["ContextTokens"]),
                "output_length": int(row["GeneratedTokens"]),
                "hash_ids": list(islice(blocks, -(-int(row["ContextTokens"]) // BLOCK_TOKENS))),
            }
        )
        for time, row in zip(times, rows, strict=True)
    ]


def copies_of_sessions(path: Path) -> list[str]:
    """The sample is too short to time. Each copy is cut to Llama's context, and has no sub-agents."""
    lines = []
    for copy in range(SESSION_COPIES):
        for session in map(json.loads, path.read_text().splitlines()):
            own = (each for each in session["requests"] if each["type"] != "subagent")
            requests = list(takewhile(lambda each: each["in"] + each["out"] < LLAMA_CONTEXT, own))
            models = sorted({each["model"] for each in requests})
            renamed = {"id": f"{session['id']}-{copy}", "models": models, "requests": requests}
            lines += [json.dumps(session | renamed)] if requests else []
    return lines


def replay_by_peer(peers: Peers, lines: list[str], workers: int, kind: str) -> Usage:
    trace = peers.scratch / "trace.jsonl"
    trace.write_text("\n".join(lines) + "\n")
    worker = {
        "parallelism": {"replicas": workers, "tensor": 4},
        "scheduler": {"max_batched_tokens": 8192, "max_sequences": 256},
        "kv_cache": {"prefix_caching": kind != "azure"},
    }
    source: Json = {"type": "trace", "paths": [str(trace)]}
    load: Json = {"type": "trace_timestamps"}
    if kind == "weka":
        source["format"], load["agentic_lanes"] = kind, len(lines)
    else:
        source |= {"format": "mooncake", "block_size": BLOCK_TOKENS}
    question = {"traffic": {"source": source, "load": load}, "engine": llama_on("vllm", worker)}
    return peers.aisimulate("predict", question)


def compare_replay(peers: Peers, trace: Path, workers: int, kind: str) -> None:
    print_heading(f"Replay of {trace.name}: Llama 3.1 70B in FP8 on {workers} workers of 4 GB200")
    if kind == "weka":
        copies = peers.scratch / trace.name
        copies.write_text("\n".join(copies_of_sessions(trace)) + "\n")
        trace = copies
    limits = "--router round-robin --max-step-tokens-per-rank 8192 --max-batch-per-worker 256"
    # The peer sends each request at its recorded time, however coarse the clock.
    limits += " --timing recorded" if kind == "mooncake" else ""
    asked = f"replay llama-3.1-70b --precision fp8 --engine vllm --workers {workers}xtp4 {limits} --json"
    ours = measure(racktwin(asked, trace), OUR_REPEATS)

    def rate(completed: int, usage: Usage) -> str:
        return f"{completed:,} requests, {completed / usage.cpu_s:,.0f} a CPU second"

    print_row("racktwin, with start-up", ours, note=rate(json.loads(ours.output)["completed"], ours))
    lines = azure_as_mooncake(trace) if kind == "azure" else trace.read_text().splitlines()
    start = replay_by_peer(peers, lines[: 1 if kind == "weka" else START_UP_REQUESTS], workers, kind)
    whole = replay_by_peer(peers, lines, workers, kind)
    completed = json.loads((peers.answers / "prediction.json").read_text())["completed_requests"]
    theirs = replace(whole, wall_s=whole.wall_s - start.wall_s, cpu_s=whole.cpu_s - start.cpu_s)
    print_row("aisimulate, less start-up", theirs, ours, rate(completed, theirs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=CACHE / "peers", help="their Python environment")
    parser.add_argument("--traces", type=Path, default=ROOT.parent / "shared" / "traces")
    parser.add_argument("--only", choices=["estimate", "search", "replay"])
    options = parser.parse_args()
    if not (options.peers / "bin" / "aisimulate").exists():
        parser.error(f"no peers in {options.peers}; docs/performance.md says how to install them")
    if options.only in (None, "replay") and not options.traces.is_dir():
        parser.error(f"no folder {options.traces}; give that of the three traces with --traces")

    with tempfile.TemporaryDirectory() as scratch:
        peers = Peers(options.peers, Path(scratch))
        print(f"{peers.versions()}; {len(os.sched_getaffinity(0))} cores")
        if options.only in (None, "estimate"):
            compare_estimates(peers)
        if options.only in (None, "search"):
            compare_searches(peers)
        if options.only in (None, "replay"):
            compare_replay(peers, options.traces / "AzureLLMInferenceTrace_conv.csv", 2, "azure")
            compare_replay(peers, options.traces / "mooncake_conversation_trace.jsonl", 8, "mooncake")
            compare_replay(peers, options.traces / "coding_agent_sessions.jsonl", 8, "weka")


if __name__ == "__main__":
    main()
