"""Times the sizing of agents and of Mooncake's conversations, with the router and the tiers searched.

The DeepSeek search of bench/scaling.py is timed beside them, as this machine's yardstick.
"""

import argparse
import json
from pathlib import Path

from scaling import PLAN
from usage import least, print_heading, print_row, racktwin, run_once

AGENTS = "plan deepseek-r1 --precision nvfp4 --workload coding-agent --sessions 5000 --ttft 5s --tpot 30ms"
CONVERSATIONS = "plan llama-3.1-70b --precision fp8 --ttft p90:2s --tpot 30ms"
SEARCHED = "--router best --cache-tiers best --json --threads 1"
REPEATS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, default=Path("../shared/traces"))
    trace = parser.parse_args().traces / "mooncake_conversation_trace.jsonl"
    questions = {
        "The DeepSeek search": racktwin(f"{PLAN} --threads 1"),
        "5,000 coding agents": racktwin(f"{AGENTS} {SEARCHED}"),
    }
    if trace.exists():
        questions["Mooncake's conversations"] = racktwin(f"{CONVERSATIONS} {SEARCHED} --trace", trace)
    turns = [[run_once(command) for command in questions.values()] for _ in range(REPEATS)]
    costs = list(map(least, zip(*turns, strict=True)))
    print_heading("Sizing with a prefix cache, on one thread")
    for name, cost in zip(questions, costs, strict=True):
        print_row(name, cost, costs[0], json.loads(cost.output)["results"][0]["best"]["deployment"])


if __name__ == "__main__":
    main()
