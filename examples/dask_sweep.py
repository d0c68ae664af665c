"""Spreads a sweep over Dask workers, and prints it as CSV.

Usage: python examples/dask_sweep.py [SCHEDULER]

Without a scheduler's address, two workers start on this machine. Every worker needs racktwin installed.
"""

import sys
from itertools import product

from distributed import Client

import racktwin


def main() -> None:
    base = racktwin.Request(
        racktwin.estimate, "llama-3.1-70b", precision="fp8", isl=1024, osl=256, tpot="15ms"
    )
    requests = [
        base.replace(system=system, workers=workers, concurrency=concurrency)
        for system, workers, concurrency in product(
            ["gb200-nvl72", "hgx-h200"], ["tp2", "tp4", "tp8"], [4, 16, 64, 256]
        )
    ]
    where = {"address": sys.argv[1]} if len(sys.argv) > 1 else {"n_workers": 2, "dashboard_address": None}
    with Client(**where) as client:
        # With check=False, a missed target is a row with status 3, and the sweep goes on.
        results = client.gather(client.map(racktwin.Request.run, requests, check=False))
    frame = racktwin.to_pandas(results)
    print(
        frame.filter(regex=r"^(request\..*|status|tpot_ms\.mean|output_tok_s_per_gpu)$").to_csv(index=False),
        end="",
    )


if __name__ == "__main__":
    main()
