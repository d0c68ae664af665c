"""Each piece of work here would outlast the test's limit many times over unless it were abandoned."""

import subprocess
import sys

import pytest
from tiny_checkpoint import write_checkpoint

# The signal comes from another Python thread, which can run only if the call has released the GIL.
SCRIPT = """
import os, signal, threading, racktwin
signal.signal(signal.SIGINT, signal.default_int_handler)
{before}
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    racktwin.{call}
except KeyboardInterrupt:
    print("interrupted, and then", racktwin.system()["gpus"])
"""
ENDLESS_TRACE = """
import subprocess
rows = "echo time,input_tokens,output_tokens; exec yes 1,1,1"
writer = subprocess.Popen(rows, shell=True, stdout=subprocess.PIPE)
os.dup2(writer.stdout.fileno(), 0)
"""
SLOW_DOWNLOAD = """
open("hf", "w").write("#!/bin/sh\\nexec sleep 1000")
os.chmod("hf", 0o755)
os.environ.update(PATH=os.getcwd() + ":" + os.environ["PATH"], HF_HUB_CACHE="cache", HF_HUB_OFFLINE="0")
"""
WORK = {
    "simulator": (
        "",
        "estimate('qwen3-8b', workers='tp1', isl='8:4K', osl='8:4K', concurrency=64, requests='100M')",
    ),
    "emulator": ("", "run('tiny', prompt='a', max_tokens=900_000, ignore_eos=True)"),
    "trace": (ENDLESS_TRACE, "replay('qwen3-8b', '-', workers='tp1')"),
    "download": (SLOW_DOWNLOAD, "run('nobody/nothing', prompt='a')"),
}


@pytest.mark.parametrize("name", WORK)
def test_ctrl_c_abandons_the_work(name, tmp_path):
    write_checkpoint(tmp_path / "tiny")
    before, call = WORK[name]
    script = SCRIPT.format(before=before, call=call)
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert done.stdout == "interrupted, and then 72\n", done.stderr


def test_a_handler_of_ones_own_ends_the_work_only_by_raising():
    before = """
def handle(*_):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print("went on")
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
signal.signal(signal.SIGINT, handle)
"""
    script = SCRIPT.format(before=before, call=WORK["simulator"][1])
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.stdout == "went on\ninterrupted, and then 72\n", done.stderr


@pytest.mark.parametrize(
    "call", [WORK["simulator"][1], "system()", "plan('qwen3-8b', gpus=2, isl=128, osl=8)"]
)
def test_python_can_end_while_a_daemon_thread_is_at_work(call):
    script = (
        "import threading, time, racktwin\n"
        f"def work():\n    while True: racktwin.{call}\n"
        "threading.Thread(target=work, daemon=True).start()\n"
        "time.sleep(0.3)"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0
