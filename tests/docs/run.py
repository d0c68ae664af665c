"""Runs the commands of the pages named, or of the whole manual. CONTRIBUTING.md has the rules.

With --update, it rewrites the output that the pages show, and the bold figures that quote it.
"""

import argparse
import contextlib
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from manual import Step, steps_of
from shown import stale_lines, unquoted_figures, updated

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RACKTWIN_BUILD", ROOT / "build")).resolve()
SHARED = ROOT.parent / "shared"
TOOLS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "racktwin"
SERVER = re.compile(r"racktwin (?:up|ui)\b(?!.*--help)")
ADDRESS = re.compile(r"(?:localhost|127\.0\.0\.1):\d+")
LONGEST_S = 900
OTHER_PROGRAM = "not racktwin: it builds, installs, refits or times"


class Failure(Exception):
    pass


class Page:
    """One page's steps, in order, in a scratch copy of what a reader's clone has."""

    def __init__(self, scratch: Path, updates: bool):
        self.updates = updates
        self.stale = {}
        self.folder = scratch / "racktwin"
        shutil.copytree(ROOT / "examples", self.folder / "examples")
        shutil.copytree(ROOT / "data", self.folder / "data")
        shutil.copy(ROOT / "LICENSE", self.folder)
        (self.folder / "tests").symlink_to(ROOT / "tests")
        (self.folder / "build").mkdir()
        for program in BUILD.glob("racktwin*"):
            (self.folder / "build" / program.name).symlink_to(program)
        if SHARED.is_dir():
            (scratch / "shared").symlink_to(SHARED)
        # The oracles' environment has hf, and the wheel's tests leave the package installed.
        path = [self.folder / "build", os.environ["PATH"], TOOLS / "oracles/bin"]
        self.environment = {**os.environ, "PATH": os.pathsep.join(map(str, path)), "no_proxy": "127.0.0.1"}
        self.environment.setdefault("PYTHONPATH", str(ROOT / "build-wheel/installed"))
        self.environment.pop("RACKTWIN_API_KEY", None)
        self.python = str(TOOLS / "python-tests/bin/python")
        if not Path(self.python).exists():
            self.python = sys.executable
        self.server = None
        self.port = 0

    def start(self, command: str, output) -> subprocess.Popen:
        return subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )

    def run(self, command: str) -> tuple[int, str]:
        process = self.start(command, subprocess.PIPE)
        try:
            output = process.communicate(timeout=LONGEST_S)[0]
        except subprocess.TimeoutExpired:
            raise Failure(f"still running after {LONGEST_S} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        return process.returncode, output

    def check(self, command: str, step: Step):
        status, output = self.run(command)
        if status != step.status:
            raise Failure(f"exited {status}, not {step.status}:\n{output[-1500:]}")
        tolerance = 0 if self.updates else float(step.within.removesuffix("%")) / 100
        stale = stale_lines(step.shown, output, tolerance)
        self.stale |= stale
        if wrong := [
            f"shown:   {step.shown[number]}\nprinted: {line or 'nothing like it'}"
            for number, line in stale.items()
            if not (self.updates and line)
        ]:
            raise Failure("\n".join(wrong))

    def start_server(self, command: str):
        self.stop_server()
        command = re.sub(r"\s*&?\s*(?:\s#.*)?$", "", command)
        log = self.folder / "server.log"
        with log.open("w") as output:
            # Of a flag given twice the last counts, and port 0 is any free one.
            self.server = self.start(f"exec env {command} --host 127.0.0.1 --port 0", output)
        deadline = time.monotonic() + LONGEST_S
        while not (address := re.search(r"http://127\.0\.0\.1:(\d+)", log.read_text())):
            if self.server.poll() is not None or time.monotonic() > deadline:
                self.server.kill()
                self.server = None
                raise Failure(f"the server did not start:\n{log.read_text()}")
            time.sleep(0.05)
        self.port = int(address[1])
        socket.create_connection(("127.0.0.1", self.port)).close()

    def stop_server(self):
        server, self.server = self.server, None
        if server is None:
            return
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(60)
        server.kill()
        if server.wait() != 0:
            raise Failure(f"the server ended with status {server.returncode}")

    def aimed_at_server(self, step: Step) -> str:
        """A request goes to the server that this page started, or nowhere."""
        hosts = re.findall(r"https?://([^/\s'\"]+)", step.text)
        if not all(map(ADDRESS.fullmatch, hosts)):
            raise Failure("it names a host other than 127.0.0.1:PORT; mark it to be skipped")
        if step.kind != "curl" and not hosts:
            return step.text
        if self.server is None or not ADDRESS.search(step.text):
            raise Failure("it is not addressed to a server that this page starts")
        return ADDRESS.sub(f"127.0.0.1:{self.port}", step.text)

    def obstacle(self, step: Step) -> str:
        if step.skip or step.kind == "other":
            return step.skip or OTHER_PROGRAM
        if step.text.startswith("build/") and not (self.folder / step.text.split()[0]).exists():
            return "it is not built"
        if step.needs == "../shared" or "../shared" in step.text:
            return "" if SHARED.is_dir() else "../shared is absent"
        program = step.needs or ("curl" if step.kind == "curl" else "")
        if program and not shutil.which(program, path=self.environment["PATH"]):
            return f"{program} is not installed"
        if step.kind == "python":
            for module in ["racktwin", *re.findall(r"^(?:import|from) (\w+)", step.text, re.MULTILINE)]:
                probe = f"import importlib.util as u; assert u.find_spec('{module}').origin"
                if self.run(f'"{self.python}" -c "{probe}"')[0] != 0:
                    return f"{module} cannot be imported"
        return ""

    def take(self, step: Step):
        if step.kind == "save":
            (self.folder / step.name).write_text(step.text)
        elif step.kind == "python":
            (self.folder / "example.py").write_text(self.aimed_at_server(step))
            self.check(f'"{self.python}" example.py', step)
        elif step.kind == "curl":
            command = self.aimed_at_server(step).replace("curl ", "curl -sS --fail-with-body ", 1)
            self.check(command, step)
        elif SERVER.search(step.text):
            self.start_server(step.text)
        else:
            self.check(step.text, step)


def run_page(path: Path, counts: Counter, updates: bool):
    def attempt(step: Step, action):
        try:
            action()
        except Failure as failure:
            counts["failed"] += 1
            print(f"FAIL {path.name}:{step.line}: {step.text}\n{failure}\n", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        page = Page(Path(scratch), updates)
        # A page's Python examples build on each other, so they run last, as one script.
        script = Step(0, "python", "")
        try:
            for step in steps_of(path):
                is_shown = step.kind not in ("before", "save")
                if reason := page.obstacle(step):
                    counts["other" if reason == OTHER_PROGRAM else "skipped"] += is_shown
                    print(f"skip {path.name}:{step.line}: {step.text.splitlines()[0][:60]} ({reason})")
                    continue
                counts["run"] += is_shown
                if step.kind == "python":
                    script.line = script.line or step.line
                    script.text += step.text
                else:
                    attempt(step, lambda step=step: page.take(step))
            if script.text:
                attempt(script, lambda: page.take(script))
        finally:
            attempt(Step(0, "", "stopping the server"), page.stop_server)
    lines = path.read_text().splitlines()
    if updates and page.stale:
        lines = updated(lines, page.stale)
        path.write_text("\n".join(lines) + "\n")
        print(f"updated {path.name}; reread what its prose says of the figures")
    for number, figure in unquoted_figures(lines):
        counts["failed"] += 1
        print(f"FAIL {path.name}:{number}: {figure} is not in the console block above it\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path)
    parser.add_argument("--update", action="store_true")
    options = parser.parse_args()
    pages = options.pages or [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
    counts = Counter()
    for page in pages:
        run_page(page, counts, options.update)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{counts['run']} commands and examples of {len(pages)} pages run, {counts['failed']} failed; "
        f"{counts['skipped']} skipped, and {counts['other']} of other programs; "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU time"
    )
    return 1 if counts["failed"] or not counts["run"] else 0


if __name__ == "__main__":
    sys.exit(main())
