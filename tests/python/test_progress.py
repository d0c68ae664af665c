"""The command line on a terminal, with work that ends only when it is interrupted or fed."""

import os
import pty
import re
import select
import signal
import subprocess

import pytest
from checkout import NATIVE

WIPE = b"\r\x1b[K"
ENDLESS = "estimate qwen3-8b --workers tp1 --isl 8:4K --osl 8:4K --concurrency 64 --requests 100M"


def read_until(terminal, is_enough):
    shown = b""
    while not is_enough(shown):
        assert select.select([terminal], [], [], 60)[0], shown
        shown += os.read(terminal, 4096)
    return shown


@pytest.fixture
def start(tmp_path):
    """Starts a command with its standard error on a terminal, and gives the terminal's other end too."""
    terminal, theirs = pty.openpty()
    started = []

    def with_arguments(arguments, stderr=theirs):
        process = subprocess.Popen(
            [NATIVE, *arguments.split()],
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=theirs,
            stderr=stderr,
            env=os.environ | {"TERM": "xterm"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(process)
        return process, terminal

    yield with_arguments
    for process in started:
        process.kill()
        process.communicate()
    os.close(terminal)
    os.close(theirs)


def has_moved(shown):
    return len(set(re.findall(rb"\d+\.\d s  ", shown))) >= 3


@pytest.mark.parametrize(
    "arguments",
    [
        f"{ENDLESS} --export files",
        "replay qwen3-8b - --workers tp1",
        "workload - --out mine.toml",
        "check -",
    ],
)
def test_slow_work_shows_its_time_and_ctrl_c_leaves_nothing(arguments, start, tmp_path):
    process, terminal = start(arguments)
    shown = read_until(terminal, has_moved)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT
    shown += read_until(terminal, lambda more: (shown + more).endswith(WIPE))
    assert b"\n" not in shown
    assert not list(tmp_path.iterdir())


def test_the_answer_takes_the_place_of_the_progress(start):
    process, terminal = start("workload - --json")
    shown = read_until(terminal, has_moved)
    process.stdin.write(b"time_s,isl,osl\n0,100,10\n1,200,20\n")
    process.stdin.close()
    process.stdin = None
    shown += read_until(terminal, lambda more: more.endswith(b"\n}\r\n"))
    assert shown.rpartition(WIPE)[2].startswith(b"{")


def test_nothing_is_shown_where_standard_error_is_no_terminal(start):
    piped, _ = start("check -", stderr=subprocess.PIPE)
    _, terminal = start("check -")
    read_until(terminal, has_moved)
    piped.send_signal(signal.SIGINT)
    assert piped.stderr.read() == b""
