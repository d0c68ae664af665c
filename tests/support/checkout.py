"""The checkout, and the native command that was built in it."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
NATIVE = BUILD / "racktwin"
ESTIMATE = ["estimate", "llama-3.1-70b", "--workers=tp4", "--isl=1024", "--osl=1024", "--concurrency=64"]


def attempt(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=3000, **options)


def output(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout
