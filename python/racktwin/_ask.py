"""Runs a command in this process."""

import logging
import os
import shutil
import signal
import sysconfig
import threading
from collections.abc import Collection, Mapping
from typing import Any

from . import _native
from ._errors import error_of
from ._options import given_options, words
from ._result import Result

log = logging.getLogger("racktwin")


def expose_hub_client() -> None:
    """Downloads run `hf`, and a notebook's kernel often lacks its own environment on PATH."""
    scripts = sysconfig.get_path("scripts")
    if shutil.which("hf") is None and shutil.which("hf", path=scripts) is not None:
        os.environ["PATH"] = os.environ.get("PATH", os.defpath) + os.pathsep + scripts


def readable(text: bytes) -> str:
    return text.decode(errors="replace")


def signals_here() -> _native.Signals:
    if threading.current_thread() is not threading.main_thread():
        return _native.Signals.none
    raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    return _native.Signals.ctrl_c_raises if raises else _native.Signals.handled


def ask(command: str, arguments: Mapping[str, Any], repeatable: Collection[str] = ()) -> Result:
    options = given_options(arguments)
    pairs = words(options, repeatable)
    status, json, text, warnings, error = _native.ask(
        command, [name for name, _ in pairs], [value for _, value in pairs], signals_here()
    )
    result = Result(
        command,
        options,
        status,
        readable(error),
        readable(json),
        readable(text),
        tuple(map(readable, warnings)),
    )
    for warning in result.warnings:
        log.warning("%s", warning)
    if status != 0:
        raise error_of(result)
    return result


expose_hub_client()
