"""Times the costliest kinds of plan, then racktwin on two threads against one, and at ten times the size.

The commands of each comparison take turns, so that all meet the same disturbances.
"""

import json
import random
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from usage import Command, Usage, least, print_heading, print_row, racktwin, run_once

PLAN = "plan deepseek-r1 --precision nvfp4 --isl 8192 --osl 1024 --ttft 2s --tpot 20ms --json"
REPEATS = 3


def compare_threads() -> None:
    print_heading("The DeepSeek search, by threads")
    single, double = (racktwin(f"{PLAN} --threads {threads}") for threads in (1, 2))
    with ThreadPoolExecutor(2) as pool:
        turns = [
            (
                run_once(single),
                run_once(double),
                max(pool.map(run_once, [single] * 2), key=lambda run: run.wall_s),
            )
            for _ in range(REPEATS)
        ]
    one, two, pair = map(least, zip(*turns, strict=True))
    if one.output != two.output:
        raise SystemExit("the answer depends on the threads")
    print_row("1 thread", one)
    print_row("2 threads", two, one, f"{one.wall_s / two.wall_s:.2f} times as fast")
    # Two cores that are halves of one, as in many virtual machines, give far less than twice the work.
    print_row("1 thread, beside another", pair, one, f"these cores allow {2 * one.wall_s / pair.wall_s:.2f}")


def compare_questions() -> None:
    print_heading("Questions that simulate many requests, on one thread")
    questions = {
        "The DeepSeek search": f"{PLAN} --all-layouts",
        "Short requests": "plan qwen3-8b --isl 128 --osl 32 --json",
        "Conversations": "plan deepseek-r1 --workload chat --ttft 2s --tpot 30ms --json",
    }
    turns = [
        [run_once(racktwin(f"{each} --threads 1")) for each in questions.values()] for _ in range(REPEATS)
    ]
    costs = list(map(least, zip(*turns, strict=True)))
    for name, cost in zip(questions, costs, strict=True):
        print_row(name, cost, costs[0], candidates(cost))


def large_estimate(decoders: int) -> Command:
    pools = f"--prefill {8 * decoders}xdep4 --decode {decoders}xdep32"
    return racktwin(f"estimate deepseek-r1 {pools} --isl 4096 --osl 512 --concurrency {1024 * decoders}")


def compare_sizes(
    title: str,
    unit: str,
    usual: int,
    command: Callable[[int], Command],
    note: Callable[[Usage], str] = lambda _: "",
) -> None:
    print_heading(f"{title}, on one thread")
    commands = [[*command(size), "--threads", "1"] for size in (usual, 10 * usual)]
    turns = [[run_once(each) for each in commands] for _ in range(REPEATS)]
    small, large = map(least, zip(*turns, strict=True))
    print_row(f"{usual:,} {unit}", small, note=note(small))
    print_row(f"{10 * usual:,} {unit}", large, small, note(large))


def candidates(plan: Usage) -> str:
    found = json.loads(plan.output)["results"][0]
    return f"{found['evaluated']:,} screened, {found['simulated']} simulated"


def replay(folder: Path, requests: int, gpus: int) -> Command:
    """Poisson arrivals at 2.5 a second for each GPU, with lengths like those of chat traffic."""
    draws = random.Random(1)
    now = 0.0
    trace = folder / f"trace-{requests}.csv"
    with trace.open("w") as file:
        file.write("timestamp_s,input_tokens,output_tokens\n")
        for _ in range(requests):
            now += draws.expovariate(2.5 * gpus)
            file.write(f"{now:.6f},{draws.randint(100, 2200)},{draws.randint(20, 400)}\n")
    return racktwin(f"replay llama-3.1-70b --precision fp8 --workers {gpus // 2}xtp2", trace)


def estimate_table(folder: Path, rows: int) -> Command:
    draws = random.Random(1)
    table = folder / f"table-{rows}.csv"
    with table.open("w") as file:
        file.write("model,precision,isl,osl,concurrency,decode_attn_tp\n")
        for _ in range(rows):
            load = f"{draws.randint(500, 8000)},{draws.randint(100, 1000)},{draws.randint(1, 128)}"
            file.write(f"llama-3.1-70b,fp8,{load},{draws.choice([2, 4, 8])}\n")
    return racktwin("estimate --table", table)


def main() -> None:
    compare_questions()
    compare_threads()
    compare_sizes("A large estimate", "decode workers", 16, large_estimate)
    compare_sizes("The same search", "GPUs", 72, lambda gpus: racktwin(f"{PLAN} --gpus {gpus}"), candidates)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compare_sizes("Replay of 1,000 requests a GPU", "GPUs", 72, lambda n: replay(folder, 1000 * n, n))
        compare_sizes("Replay on 8 GPUs", "requests", 100_000, lambda n: replay(folder, n, 8))
        compare_sizes("estimate --table", "rows", 100, lambda n: estimate_table(folder, n))


if __name__ == "__main__":
    main()
