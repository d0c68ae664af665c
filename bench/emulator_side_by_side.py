"""Times the emulator against PyTorch on a real model, and measures the memory of `run` and `precision`.

Build the `racktwin` and `benchmarks` targets, then run this with the Python of scripts/test-oracles.
Each time is the best of several runs, so that other work on the machine disturbs it least.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("RACKTWIN_BUILD", ROOT / "build"))
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 512
RUNS = 3
MEGABYTE = 1e6

Times = tuple[float, float]  # wall and CPU, in seconds


def peak_bytes(*arguments: str) -> float:
    child = subprocess.Popen([BUILD / "racktwin", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"racktwin {arguments[0]} failed")
    return usage.ru_maxrss * 1024


def compare_memory(folder: str) -> None:
    report = subprocess.check_output([BUILD / "racktwin", "model", folder, "--precision", "fp32", "--json"])
    weights = json.loads(report)["weight_bytes"]
    run = ["run", folder, "--prompt", "A rack is", "--max-tokens", "8", "--workers"]
    commands = {f"run on {layout}": [*run, layout] for layout in ["tp1", "tp=3,cp=4,pp=6", "dp=72"]}
    commands["precision"] = ["precision", folder, "--text", str(ROOT / "LICENSE")]
    print(f"Peak resident memory, beside {weights / MEGABYTE:.0f} MB of FP32 weights")
    for name, arguments in commands.items():
        start = time.perf_counter()
        peak = peak_bytes(*arguments)
        seconds = time.perf_counter() - start
        print(f"  {name}: {peak / MEGABYTE:.0f} MB, {peak / weights:.2f}x, in {seconds:.1f} s")


def our_times(folder: str) -> dict[str, Times]:
    command = [
        str(BUILD / "emulator_worker_bench"),
        f"--benchmark_repetitions={RUNS}",
        "--benchmark_format=json",
    ]
    runs = json.loads(subprocess.check_output(command, env={**os.environ, "RACKTWIN_CHECKPOINT": folder}))
    best: dict[str, Times] = {}
    for run in runs["benchmarks"]:
        if run["run_type"] == "iteration":
            name = run["name"].split("/")[1]
            wall, cpu = best.get(name, (float("inf"), float("inf")))
            best[name] = (min(wall, run["real_time"] / 1e3), min(cpu, run["cpu_time"] / 1e3))
    return best


def pytorch_times(folder: str) -> Times:
    # Imported late: a child's peak memory counts that of the parent that it was forked from.
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    ids = torch.arange(TOKENS)[None] * 97 % model.config.vocab_size
    walls, cpus = [], []
    for _ in range(2 * RUNS):
        wall, cpu = time.perf_counter(), time.process_time()
        with torch.inference_mode():
            model(ids)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return min(walls), min(cpus)


def compare_speed(folder: str) -> None:
    times = {**our_times(folder), "pytorch": pytorch_times(folder)}
    print(f"Time on {len(os.sched_getaffinity(0))} cores, against the other: wall; CPU")
    for name, other in [("score_1", "pytorch"), ("score_72", "score_1"), ("decode_72", "decode_1")]:
        pairs = zip(times[name], times[other], strict=True)
        print(
            f"  {name} against {other}: "
            + "; ".join(f"{a:.2f} s / {b:.2f} s = {a / b:.2f}" for a, b in pairs)
        )


if __name__ == "__main__":
    from huggingface_hub import snapshot_download

    checkpoint = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])
    comparisons = {"memory": compare_memory, "speed": compare_speed}
    for chosen in sys.argv[1:] or comparisons:
        comparisons[chosen](checkpoint)
