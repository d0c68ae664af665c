"""Times NVFP4 quantisation and FP32 products against the oracles, on the cores this process may use.

Build the `benchmarks` target, then run this with the Python that scripts/test-oracles sets up.
Each time is the best of several short runs, so that other work on the machine disturbs it least.
"""

import json
import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests" / "oracles"))
from formulas import nvfp4_transformer_engine  # noqa: E402

RUNS = 7
RUN_SECONDS = 0.02
SIDE = 4096


def our_seconds(program: str, pattern: str) -> dict[str, float]:
    build = Path(os.environ.get("RACKTWIN_BUILD", ROOT / "build"))
    flags = [f"filter={pattern}", f"repetitions={RUNS}", f"min_time={RUN_SECONDS}", "format=json"]
    command = [str(build / program), *(f"--benchmark_{flag}" for flag in flags)]
    best: dict[str, float] = {}
    for run in json.loads(subprocess.check_output(command))["benchmarks"]:
        if run["run_type"] == "iteration":
            name = run["name"].removesuffix("/real_time")
            best[name] = min(best.get(name, float("inf")), run["real_time"] * 1e-9)
    return best


def seconds(action: Callable[[], object]) -> float:
    action()
    calls = max(1, int(RUN_SECONDS / timeit.timeit(action, number=1)))
    return min(timeit.repeat(action, number=calls, repeat=RUNS)) / calls


def torchao_nvfp4(values: torch.Tensor) -> object:
    return nvfp4_quantize(values, 16, per_tensor_amax_to_scale(values.abs().max()))


def compare_nvfp4() -> None:
    ours = our_seconds("numerics_bench", "memory_copy|pack/nvfp4")
    pack = ours["pack/nvfp4"]
    values = torch.randn(SIDE, SIDE)
    print(f"NVFP4, {SIDE}x{SIDE} FP32: {pack * 1e3:.1f} ms, {values.nbytes / pack / 1e9:.1f} GB/s, ", end="")
    print(f"{ours['memory_copy'] / pack:.0%} of memory-copy speed")
    oracles = {
        "NumPy and ml_dtypes": partial(nvfp4_transformer_engine, values.numpy()),
        "torchao": partial(torchao_nvfp4, values),
        "torchao under torch.compile": partial(torch.compile(torchao_nvfp4), values),
    }
    for name, action in oracles.items():
        theirs = seconds(action)
        print(f"  {name}: {theirs * 1e3:.1f} ms, {theirs / pack:.1f}x ours")


def compare_products() -> None:
    print("FP32 product, m x n x k: ours, PyTorch (GFLOP/s), our share of its time")
    for name, ours in our_seconds("emulator_bench", "^linear/").items():
        m, n, k = map(int, name.split("/")[1:])
        theirs = seconds(partial(torch.mm, torch.randn(m, k), torch.randn(n, k).T, out=torch.empty(m, n)))
        work = 2e-9 * m * n * k
        print(f"  {m:5} x {n:5} x {k:4}: {work / ours:6.1f} {work / theirs:6.1f} {ours / theirs:5.2f}")


if __name__ == "__main__":
    comparisons = {"nvfp4": compare_nvfp4, "products": compare_products}
    print(f"Threads: {torch.get_num_threads()}")
    for chosen in sys.argv[1:] or comparisons:
        comparisons[chosen]()
