"""Puts a seeded sample of measured serving runs to AISimulate, and scores it beside racktwin.

Run it with the Python of the peers' environment; docs/performance.md says how to install that. AISimulate is
asked only through its public API, with each row's deployment and closed loop. Its answers are kept, so a
second run with another LEFT_OUT.csv asks nothing.
"""

import argparse
import csv
import hashlib
import importlib
import json
import logging
import math
import multiprocessing
import os
import random
import resource
import signal
import statistics
import sys
import tempfile
from collections import Counter
from dataclasses import asdict, dataclass
from importlib import metadata
from itertools import count, islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from peers import BLOCK_TOKENS, CACHE, Json
from usage import ROOT

Row = dict[str, str]

TABLES = ("serving.csv", "serving_wide.csv")
LATENCIES = ("tpot_ms", "ttft_ms")
# Where a row is silent, it is given what racktwin assumes.
REQUESTS_PER_CLIENT = 10
DRAFT_ACCEPTANCE = 0.8
MOST_RUNNING_PER_RANK = 1024
# One way, for one GPU: NVLink in a rack, and a 400 Gb/s NIC between boards.
RACK_GB_S, NIC_GB_S = 900, 50

# Its names for checkpoints of the same shape, by precision where it has one in that format.
MODELS = {
    "deepseek-ai/DeepSeek-R1-0528": {"": "deepseek-ai/DeepSeek-R1", "nvfp4": "nvidia/DeepSeek-V3.1-NVFP4"},
    "deepseek-ai/DeepSeek-V4-Flash": {
        "fp8": "sgl-project/DeepSeek-V4-Flash-FP8",
        "nvfp4": "nvidia/DeepSeek-V4-Flash-NVFP4",
    },
    "deepseek-ai/DeepSeek-V4-Pro": {
        "fp8": "sgl-project/DeepSeek-V4-Pro-FP8",
        "nvfp4": "nvidia/DeepSeek-V4-Pro-NVFP4",
    },
    "meta-llama/Llama-3.1-8B-Instruct": {"": "meta-llama/Meta-Llama-3.1-8B"},
    "meta-llama/Llama-3.3-70B-Instruct": {
        "": "meta-llama/Meta-Llama-3.1-70B",
        "fp8": "nvidia/Llama-3.1-70B-Instruct-FP8",
    },
    "MiniMaxAI/MiniMax-M2.5": {"fp8": "MiniMaxAI/MiniMax-M2.5", "nvfp4": "nvidia/MiniMax-M2.5-NVFP4"},
    "moonshotai/Kimi-K2.5": {"nvfp4": "nvidia/Kimi-K2.5-NVFP4"},
    "Qwen/Qwen3-32B": {"fp8": "Qwen/Qwen3-32B-FP8"},
    "Qwen/Qwen3-235B-A22B": {"fp8": "Qwen/Qwen3-235B-A22B-FP8", "nvfp4": "nvidia/Qwen3-235B-A22B-NVFP4"},
    "Qwen/Qwen3.5-397B-A17B": {"nvfp4": "nvidia/Qwen3.5-397B-A17B-NVFP4"},
    "zai-org/GLM-5": {"fp8": "zai-org/GLM-5-FP8", "nvfp4": "nvidia/GLM-5-NVFP4"},
    "zai-org/GLM-5.1": {"fp8": "zai-org/GLM-5.1-FP8", "nvfp4": "nvidia/GLM-5.1-NVFP4"},
    "zai-org/GLM-5.2": {"fp8": "zai-org/GLM-5.2-FP8", "nvfp4": "nvidia/GLM-5.2-NVFP4"},
}
NO_TIMINGS, NO_TABLE, NO_MEMORY = "No empirical utilisation data", "no timing data", "no KV budget"
# What a user would try, in turn, after a refusal with these words: a change to the engine, and to each pool.
REMEDIES: list[tuple[str, Json, Json]] = [
    (NO_TIMINGS, {"fmha_quant_mode": "bfloat16"}, {}),
    (NO_TIMINGS, {"fmha_quant_mode": "fp8"}, {}),
    (NO_TIMINGS, {"backend_version": "next"}, {}),
    (NO_TABLE, {"backend_version": "next"}, {}),
    (NO_MEMORY, {}, {"kv_cache": {"prefix_caching": False, "capacity": {"memory_fraction": 0.97}}}),
]
LAYOUT = {"replicas": "workers", "tensor": "attn_tp", "pipeline": "pp", "attention_data": "attn_dp"}
EXPERT_LAYOUT = {"moe_tensor": "moe_tp", "moe_expert": "moe_ep"}


def whole(row: Row, column: str, otherwise: int = 0) -> int:
    return int(float(row[column] or otherwise))


def is_dense(row: Row) -> bool:
    return "Llama" in row["model"] or row["model"].endswith("-32B")


def checkpoint(row: Row) -> Json:
    names, precision = MODELS.get(row["model"], {}), row["precision"]
    chosen = {"model": names.get(precision) or names.get("", row["model"])}
    is_quantised = precision in ("fp8", "nvfp4")
    if is_quantised and precision not in names:
        weights = "fp8_block" if precision == "fp8" and not is_dense(row) else precision
        chosen |= {"gemm_quant_mode": weights} | ({} if is_dense(row) else {"moe_quant_mode": weights})
    if is_quantised or row.get("kv_cache_dtype") == "fp8":
        chosen["kvcache_quant_mode"] = "fp8"
    return chosen


def pool(row: Row, name: str) -> Json:
    layout = LAYOUT if is_dense(row) else LAYOUT | EXPERT_LAYOUT
    scheduler = {"max_sequences": min(whole(row, "concurrency"), MOST_RUNNING_PER_RANK)}
    if name == "decode" and row["decode_max_batch"]:
        scheduler["max_sequences"] = math.ceil(whole(row, "decode_max_batch") / whole(row, "decode_attn_dp"))
    if row["prefill_max_tokens"] and (name == "prefill" or row["mode"] == "agg"):
        scheduler["max_batched_tokens"] = whole(row, "prefill_max_tokens")
    return {
        "parallelism": {key: whole(row, f"{name}_{column}") for key, column in layout.items()},
        "scheduler": scheduler,
        "kv_cache": {"prefix_caching": False},
    }


def deployment(row: Row) -> Json:
    is_rack = row["system"].endswith("-nvl72")
    engine = checkpoint(row) | {
        "hardware": row["system"].removesuffix("-nvl72").removeprefix("hgx-") + ("" if is_rack else "_sxm"),
        "backend": row["engine"],
        # The older of the two versions that it offers for each engine, and so the nearer to the rows'.
        "backend_version": "current",
        # Measured kernels where it has them, and its own estimates elsewhere.
        "database_mode": "HYBRID",
        "context_length": whole(row, "isl") + whole(row, "osl") + 256,
    }
    if drafts := whole(row, "spec_tokens"):
        gained = float(row["spec_accept"] or sum(DRAFT_ACCEPTANCE**n for n in range(drafts + 1)))
        engine |= {"nextn": drafts, "nextn_accepted": min(gained - 1, drafts)}
    if row["mode"] == "agg":
        return engine | {"mode": "aggregated", "workers": {"aggregated": pool(row, "decode")}}
    return engine | {
        "mode": "disaggregated",
        "workers": {name: pool(row, name) for name in ("prefill", "decode")},
        "kv_transfer": {"bandwidth_gb_per_second": RACK_GB_S if is_rack else NIC_GB_S},
    }


@dataclass(frozen=True)
class Load:
    """Its closed loop takes no cap on the rate, which one row in a hundred has."""

    concurrency: int
    requests: int
    isl: int
    osl: int
    length_ratio: float

    @staticmethod
    def of(row: Row) -> "Load":
        clients = whole(row, "concurrency")
        requests = whole(row, "requests", REQUESTS_PER_CLIENT * clients)
        return Load(clients, requests, whole(row, "isl"), whole(row, "osl"), float(row["length_ratio"]))

    def traffic(self, trace: Path) -> Json:
        """Its synthetic lengths are fixed, so the spread of lengths goes in as a trace."""
        draw, blocks = random.Random(0), count()
        with trace.open("w") as file:
            for _ in range(self.requests):
                isl, osl = (
                    draw.randint(max(1, round(self.length_ratio * n)), n) for n in (self.isl, self.osl)
                )
                hashes = list(islice(blocks, math.ceil(isl / BLOCK_TOKENS)))
                request = {"timestamp": 0, "input_length": isl, "output_length": osl, "hash_ids": hashes}
                print(json.dumps(request), file=file)
        source = {"type": "trace", "paths": [str(trace)], "format": "mooncake", "block_size": BLOCK_TOKENS}
        return {"source": source, "load": {"type": "concurrency", "concurrency": self.concurrency}}


def predict(peer: Any, question: Json, cpu_s: int, reply: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s + 1))
    logging.disable(logging.WARNING)
    try:
        config = peer.CorePredictionConfig.model_validate(question)
        runners = peer.EngineReplayRunnerFactory()
        summary = peer.predict.run_prediction(config, stack="engine", runner_factory=runners).summary
    except Exception as error:  # any refusal is a row without an answer
        reply.send({"refusal": " ".join(str(error).split())[:1000]})
        return
    if summary["completed_requests"] < summary["num_requests"]:
        reply.send({"refusal": "it completes only some of the requests"})
    else:
        reply.send({key: summary[key] for name in LATENCIES for key in (f"mean_{name}", f"median_{name}")})


def ask(engine: Json, load: Load, cpu_s: int) -> Json:
    """In a fork, which pays for no imports and can be stopped within native code."""
    os.environ.update(
        HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="1"
    )
    importlib.import_module("aisimulate.predict")
    answer, reply = multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as scratch:
        question = {"engine": engine, "traffic": load.traffic(Path(scratch) / "trace.jsonl")}
        arguments = (sys.modules["aisimulate"], question, cpu_s, reply)
        child = multiprocessing.get_context("fork").Process(target=predict, args=arguments)
        child.start()
        child.join()
    if child.exitcode == -signal.SIGXCPU:
        return {"refusal": "stopped at --cpu-seconds", "cpu_s": cpu_s}
    return dict(answer.recv()) if answer.poll() else {"refusal": f"it ends with status {child.exitcode}"}


class Answers:
    """Kept by the peer's version and the whole question, so that a changed question is asked again."""

    def __init__(self, path: Path, cpu_s: int) -> None:
        self.path, self.cpu_s = path, cpu_s
        self.version = metadata.version("aisimulate")
        self.kept: dict[str, Json] = json.loads(path.read_text()) if path.exists() else {}

    def to_question(self, engine: Json, load: Load) -> Json:
        key = hashlib.sha256(
            json.dumps([self.version, engine, asdict(load)], sort_keys=True).encode()
        ).hexdigest()
        if key not in self.kept or self.kept[key].get("cpu_s", math.inf) < self.cpu_s:
            self.kept[key] = ask(engine, load, self.cpu_s)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text(json.dumps(self.kept, indent=1))
        return self.kept[key]

    def to_row(self, row: Row) -> Json:
        engine, load = deployment(row), Load.of(row)
        answer = self.to_question(engine, load)
        for words, to_engine, to_pools in REMEDIES:
            if words in answer.get("refusal", ""):
                workers = {name: each | to_pools for name, each in engine["workers"].items()}
                answer = self.to_question(engine | to_engine | {"workers": workers}, load)
        return answer


def error(predicted: float, measured: str) -> float:
    """A row that racktwin does not answer counts against it."""
    return abs(predicted / float(measured) - 1) if predicted else math.inf


def cause(refusal: str) -> str:
    return next((words for words, _, _ in REMEDIES if words in refusal), refusal[:100])


def report(name: str, asked: list[tuple[Row, Json]], ours: dict[str, Row]) -> None:
    answered = [(row, answer) for row, answer in asked if "refusal" not in answer]
    print(f"\n{name}: it answers {len(answered)} of {len(asked)} rows. Median errors on those:")
    for column in LATENCIES:
        measured = [(row, answer) for row, answer in answered if float(row[column] or 0)]
        if not measured:
            continue
        peer = [error(answer[f"{row['statistic']}_{column}"], row[column]) for row, answer in measured]
        own = [
            error(float(ours.get(row["id"], {}).get(f"predicted_{column}", 0)), row[column])
            for row, _ in measured
        ]
        missing = f", of which racktwin lacks {own.count(math.inf)}" if math.inf in own else ""
        figures = f"AISimulate {statistics.median(peer):.1%}, racktwin {statistics.median(own):.1%}"
        print(f"  {column}: {figures} ({len(measured)} rows{missing})")
    causes = Counter(cause(answer["refusal"]) for _, answer in asked if "refusal" in answer)
    for words, rows in causes.most_common():
        print(f"  {rows} unanswered: {words}")


def read(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("left_out", type=Path, metavar="LEFT_OUT.csv", help="from racktwin-fit-engines")
    parser.add_argument("--measurements", type=Path, default=ROOT.parent / "shared" / "measurements")
    parser.add_argument("--seed", type=int, default=19)
    parser.add_argument("--rows", type=int, default=50, help="from each table; more keep the first ones")
    parser.add_argument("--cpu-seconds", type=int, default=25, help="the limit for one question")
    parser.add_argument("--answers", type=Path, default=CACHE / "aisimulate-answers.json", help="their cache")
    options = parser.parse_args()
    if min(options.rows, options.cpu_seconds) < 1:
        parser.error("--rows and --cpu-seconds must be at least 1")
    try:
        answers = Answers(options.answers, options.cpu_seconds)
        ours = {row["id"]: row for row in read(options.left_out)}
        tables = {name: read(options.measurements / name) for name in TABLES}
    except metadata.PackageNotFoundError:
        parser.error(f"this Python has no AISimulate; use {CACHE / 'peers/bin/python'} (docs/performance.md)")
    except (OSError, KeyError, ValueError) as problem:
        parser.error(f"cannot read LEFT_OUT.csv, --measurements or --answers: {problem}")

    print(f"AISimulate {answers.version}, seed {options.seed}")
    both = []
    for name, rows in tables.items():
        sample = random.Random(options.seed).sample(rows, len(rows))[: options.rows]
        asked = [(row, answers.to_row(row)) for row in sample]
        report(name, asked, ours)
        both += asked
    report("Both", both, ours)


if __name__ == "__main__":
    main()
