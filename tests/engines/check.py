"""Gives seeded exports to one engine's own argument checks, on a stand-in for a GB200.

Usage: check.py ENGINE@VERSION [SEED...], with that version's wheel unpacked on PYTHONPATH.
"""

import importlib
import json
import os
import random
import subprocess
import sys
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("RACKTWIN_BUILD", ROOT / "build")) / "racktwin"
MODELS = ROOT.parent / "shared" / "models"
EXPORTS = 40

# A checkpoint, whether it has experts and a draft layer, and the fewest GPUs that hold it with room to spare.
CHECKPOINTS = [
    ("deepseek-ai--DeepSeek-R1", True, True, 8),
    ("nvidia--DeepSeek-V3.1-NVFP4", True, True, 4),
    ("deepseek-ai--DeepSeek-V4-Flash", True, True, 4),
    ("nvidia--GLM-5-NVFP4", True, True, 4),
    ("Qwen--Qwen3-235B-A22B-FP8", True, False, 4),
    ("nvidia--Qwen3-235B-A22B-NVFP4", True, False, 2),
    ("Qwen--Qwen3-30B-A3B", True, False, 2),
    ("Qwen--Qwen3-32B-FP8", False, False, 1),
    ("meta-llama--Meta-Llama-3.1-70B", False, False, 2),
]

# Prints the variables and the arguments that a script gives its server.
RECORDER = '#!/bin/bash\nenv -0\nprintf "\\0"\nprintf "%s\\0" "$@"\n'


@dataclass
class Server:
    arguments: list[str]
    variables: dict[str, str]


def draw_question(draw: random.Random) -> list[str]:
    name, has_experts, has_drafts, fewest = draw.choice(CHECKPOINTS)
    drafts = draw.choice([0, 1, 3]) if has_drafts else 0

    def pool(flag: str, prefix: str) -> list[str]:
        kind = draw.choice(["tp", "tep", "dep", "dep"]) if has_experts else "tp"
        widths = [4, 8, 16, 32] if kind == "dep" else [1, 2, 4, 8]
        width = draw.choice([each for each in widths if each >= fewest])
        layout = f"{kind}{width}"
        if kind == "tp" and flag == "workers" and not drafts and draw.random() < 0.4:
            layout = f"tp={width},pp=2"
        batch = draw.choice([1, 24, 100, 256]) * (width if kind == "dep" else 1)
        words = [f"--{flag}", f"{draw.randint(1, 3)}x{layout}", f"--{prefix}max-batch-per-worker", str(batch)]
        if flag != "decode" and draw.random() < 0.5:
            words += [f"--{prefix}max-step-tokens-per-rank", str(draw.choice([1000, 4096, 20000]))]
        return words

    is_split = draw.random() < 0.5
    pools = pool("prefill", "prefill-") + pool("decode", "decode-") if is_split else pool("workers", "")
    extra = draw.choice(
        [
            "",
            "--max-model-len 9000",
            "--gpu-memory-utilization 0.88",
            "--cache-tiers none",
            "--cache-tiers hbm,grace",
            "--redundant-experts 32",
            "--router cache-aware",
        ]
    )
    return [str(MODELS / name), *pools, "--spec-tokens", str(drafts), *extra.split()]


def export(question: list[str], folder: Path) -> list[Server]:
    """The first node's command of each pool's worker. Empty if racktwin refuses the question."""
    load = "--isl 512 --osl 8 --concurrency 8 --requests 8"
    command = [PROGRAM, "estimate", *question, *load.split(), "--export", folder / "export"]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode == 3:
        return []
    assert answer.returncode == 0, answer.stderr
    for name in ("python3", "vllm"):
        (folder / name).write_text(RECORDER)
        (folder / name).chmod(0o755)
    servers = []
    for script in sorted((folder / "export").glob("*.sh")):
        if script.stem not in ("worker", "prefill", "decode"):
            continue
        given = {
            "PATH": f"{folder}:/usr/bin:/bin",
            "HEAD": "127.0.0.1",
            "LISTEN": "127.0.0.1",
            "API_KEY": "k",
        }
        variables, arguments = subprocess.check_output([script], env=given, text=True).split("\0\0")
        pairs = dict(each.split("=", 1) for each in variables.split("\0"))
        del pairs["PATH"]
        servers.append(Server(arguments.split("\0")[:-1], pairs))
    return servers


def accepts(engine, server: Server, log: Path) -> bool:
    """In a fork, since the checks leave variables and globals behind."""
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        with log.open("w") as out:
            os.dup2(out.fileno(), 1)
            os.dup2(out.fileno(), 2)
        os.environ.update(server.variables)
        try:
            engine.check(server.arguments)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def main() -> int:
    target = sys.argv[1]
    name, version = target.split("@")
    engine = importlib.import_module(f"{name}_checks")
    engine.prepare(version, MODELS / CHECKPOINTS[0][0])
    seeds = [int(seed) for seed in sys.argv[2:]] or range(EXPORTS)
    failed = 0
    for seed in seeds:
        draw = random.Random(seed)
        with tempfile.TemporaryDirectory() as scratch:
            servers = []
            while not servers:
                question = [*draw_question(draw), "--engine", target]
                servers = export(question, Path(scratch))
            log = Path(scratch) / "log"
            refused = next((each for each in servers if not accepts(engine, each, log)), None)
            if refused:
                failed += 1
                print(f"Seed {seed}: racktwin estimate {' '.join(question)}\n{json.dumps(refused.arguments)}")
                print(*log.read_text().splitlines()[-12:], sep="\n")
    print(f"{target}: {len(seeds) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
