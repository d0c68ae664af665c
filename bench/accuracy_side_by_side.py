"""Puts a sample of measured serving runs to AIConfigurator, and scores it beside racktwin.

Usage: accuracy_side_by_side.py SERVING.csv LEFT_OUT.csv

LEFT_OUT.csv is written by racktwin-fit-engines. AIConfigurator is asked only through its public
`cli_estimate`, which takes a batch size and not a load.
"""

import csv
import logging
import math
import statistics
import sys
from typing import Any

from aiconfigurator.cli.api import cli_estimate

Row = dict[str, str]
Answer = dict[str, float]

RACK = "gb200-nvl72"
# It takes seconds for each row, so only every so many are asked.
STRIDE, RACK_STRIDE = 19, 4
# Its names for checkpoints of the same shape.
MODELS = {
    "deepseek-ai/DeepSeek-R1-0528": "deepseek-ai/DeepSeek-R1",
    "meta-llama/Llama-3.1-8B-Instruct": "meta-llama/Meta-Llama-3.1-8B",
    "meta-llama/Llama-3.3-70B-Instruct": "meta-llama/Meta-Llama-3.1-70B",
}
LAYOUT = {
    "tp_size": "attn_tp",
    "pp_size": "pp",
    "attention_dp_size": "attn_dp",
    "moe_tp_size": "moe_tp",
    "moe_ep_size": "moe_ep",
}


def count(row: Row, column: str) -> int:
    return int(float(row[column]))


def formats(row: Row) -> dict[str, str]:
    """MXFP4 and BF16 are their checkpoints' own."""
    if row["precision"] not in ("fp8", "nvfp4"):
        return {}
    is_dense = "Llama" in row["model"] or "32B" in row["model"]
    weights = "fp8_block" if row["precision"] == "fp8" and not is_dense else row["precision"]
    return {"gemm_quant_mode": weights, "moe_quant_mode": weights, "kvcache_quant_mode": "fp8"}


def question(row: Row) -> dict[str, Any]:
    asked: dict[str, Any] = {
        "model_path": MODELS.get(row["model"], row["model"]),
        "system_name": "gb200" if row["system"] == RACK else row["system"].removeprefix("hgx-") + "_sxm",
        "backend_name": row["engine"],
        "mode": row["mode"],
        "isl": round(count(row, "isl") * (1 + float(row["length_ratio"])) / 2),
        "osl": round(count(row, "osl") * (1 + float(row["length_ratio"])) / 2),
        # Measured kernels where it has them, and its own estimates elsewhere.
        "database_mode": "HYBRID",
        **formats(row),
    }
    if drafts := count(row, "spec_tokens"):
        gained = float(row["spec_accept"] or sum(0.8**n for n in range(drafts + 1)))
        asked |= {"nextn": drafts, "nextn_accepted": gained - 1}
    running = count(row, "concurrency") / count(row, "decode_workers")
    batch = math.ceil(min(running, float(row["decode_max_batch"] or "inf")) / count(row, "decode_attn_dp"))
    if row["mode"] == "agg":
        return (
            asked
            | {"batch_size": batch}
            | {key: count(row, f"decode_{name}") for key, name in LAYOUT.items()}
        )
    for pool in ("prefill", "decode"):
        asked |= {f"{pool}_{key}": count(row, f"{pool}_{name}") for key, name in LAYOUT.items()}
        asked[f"{pool}_num_workers"] = count(row, f"{pool}_workers")
    return asked | {"prefill_batch_size": 1, "decode_batch_size": batch}


def ask(row: Row) -> Answer | None:
    try:
        result = cli_estimate(**question(row))
    except Exception as error:  # noqa: BLE001 - any refusal is a row without an answer
        print(f"{row['id']}: {str(error)[:150]}", file=sys.stderr)
        return None
    return {"tpot_ms": result.tpot, "ttft_ms": result.ttft}


def report(name: str, rows: list[Row], ours: list[Row], theirs: dict[int, Answer | None]) -> None:
    answered = {at: answer for at, answer in theirs.items() if answer}
    print(f"{name}: it answers {len(answered)} of {len(theirs)} rows. Median errors on those:")
    for column in ("tpot_ms", "ttft_ms"):
        peer = statistics.median(
            abs(answer[column] / float(rows[at][column]) - 1) for at, answer in answered.items()
        )
        own = statistics.median(
            abs(float(ours[at][f"predicted_{column}"]) / float(rows[at][column]) - 1) for at in answered
        )
        print(f"  {column}: AIConfigurator {peer:.1%}, racktwin {own:.1%}")


def read(path: str) -> list[Row]:
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    logging.disable(logging.WARNING)
    rows, ours = read(sys.argv[1]), read(sys.argv[2])
    samples = {
        "All systems": list(range(0, len(rows), STRIDE)),
        "GB200": [at for at, row in enumerate(rows) if row["system"] == RACK][::RACK_STRIDE],
    }
    for name, sample in samples.items():
        report(name, rows, ours, {at: ask(rows[at]) for at in sample})


if __name__ == "__main__":
    main()
