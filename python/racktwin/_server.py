"""`racktwin up` as a child process."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Collection, Mapping
from typing import Any

from ._ask import readable
from ._errors import error_of
from ._options import given_options, words
from ._result import Result


class Server:
    """A running `racktwin up`. Leave the `with` block or call close() to stop it."""

    def __init__(self, process: subprocess.Popen[bytes], url: str) -> None:
        self.url = url
        """Such as http://127.0.0.1:40123. OpenAI clients want `url + "/v1"`."""
        self._stop = weakref.finalize(self, stop, process)

    def close(self) -> None:
        """Lets the requests under way finish, for up to `drain_timeout`."""
        self._stop()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.communicate()
    finally:
        process.kill()
        process.wait()


def serve(command: str, arguments: Mapping[str, Any], repeatable: Collection[str] = ()) -> Server:
    options = {"port": 0} | given_options(arguments)
    # Other users can read a process's arguments, but not its environment.
    key = {"RACKTWIN_API_KEY": str(options.pop("api_key"))} if "api_key" in options else {}
    pairs = words(options, repeatable)
    flags = [b"--" + name.encode() + b"=" + value for name, value in pairs if name != "model"]
    model = [value for name, value in pairs if name == "model"]
    # A file, since a pipe that nobody reads would in time block the server.
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [sys.executable, "-m", "racktwin", command, "--json", *flags, "--", *model],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=os.environ | key,
        )
        try:
            if process.stdout and (line := process.stdout.readline()):
                return Server(process, json.loads(line)["url"])
            process.wait()
        except BaseException:
            stop(process)
            raise
        stop(process)
        errors.seek(0)
        lines = readable(errors.read()).splitlines() or [f"{command} ended with status {process.returncode}"]
    raise error_of(
        Result(command, options, process.returncode, lines[-1].removeprefix("racktwin: "), "", "", ())
    )
