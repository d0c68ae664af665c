"""Runs the C++ probe, which also checks that every instruction set of this CPU gives the same bytes."""

import os
import subprocess
from pathlib import Path

BUILD = Path(os.environ.get("RACKTWIN_BUILD", Path(__file__).resolve().parents[2] / "build"))


class InputError(Exception):
    """The library refused its input."""


def probe(*arguments: object, data: bytes = b"") -> bytes:
    command = [str(BUILD / "oracle_probe"), *map(str, arguments)]
    done = subprocess.run(command, input=data, capture_output=True, timeout=120, check=False)
    if done.returncode == 2:
        raise InputError(done.stderr.decode())
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout
