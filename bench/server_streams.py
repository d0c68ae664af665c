"""Holds 5,000 streams open on `racktwin up` at 20 tokens a second each, and counts every token.

Usage: python3 bench/server_streams.py [STREAMS [SECONDS]]
"""

import json
import os
import resource
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

BINARY = Path(__file__).resolve().parents[1] / "build/racktwin"
DEPLOYMENT = ["llama-3.1-8b", "--workers", "18xtp4"]
TOKENS_PER_SECOND = 20
TOKEN_MARK = b'"logprobs"'


class Stream:
    def __init__(self, port: int, tokens: int) -> None:
        body = json.dumps({"prompt": [1] * 16, "max_tokens": tokens, "stream": True}).encode()
        head = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.sendall(head + body)
        self.socket.setblocking(False)
        self.tokens = 0
        self.rest = b""
        self.is_done = False

    def read(self) -> None:
        try:
            data = self.socket.recv(1 << 18)
        except BlockingIOError:
            return
        events, _, self.rest = (self.rest + data).rpartition(b"\n\n")
        self.tokens += events.count(TOKEN_MARK)
        self.is_done = not data or b"[DONE]" in events


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def speedup_for(streams: int, tokens: int) -> float:
    """The rack is faster than 20 tokens a second, so its clock is slowed to that."""
    load = ["--isl", "16", "--osl", str(tokens), "--concurrency", str(streams)]
    estimate = json.loads(subprocess.check_output([BINARY, "estimate", *DEPLOYMENT, *load, "--json"]))
    # The median gap is a step of decode alone. TPOT also counts new prompts, and none arrive here.
    return float(estimate["itl_ms"]["p50"]) / 1000 * TOKENS_PER_SECOND


def measure(server: subprocess.Popen[bytes], url: str, count: int, tokens: int) -> bool:
    idle = resident_megabytes(server.pid)
    streams = [Stream(int(url.rsplit(":", 1)[1]), tokens) for _ in range(count)]
    start, start_cpu = time.monotonic(), cpu_seconds(server.pid)
    memory, progress = [], []
    while under_way := [stream for stream in streams if not stream.is_done]:
        time.sleep(0.25)
        for stream in under_way:
            stream.read()
        memory.append(resident_megabytes(server.pid))
        progress.append((time.monotonic(), sum(stream.tokens for stream in streams) / count))
    seconds = time.monotonic() - start
    with urllib.request.urlopen(url + "/racktwin/v1/state") as answer:
        state = json.load(answer)
    whole = sum(stream.tokens == tokens for stream in streams)
    quarters = ", ".join(f"{memory[len(memory) * quarter // 4 - 1]:.1f}" for quarter in (1, 2, 3, 4))
    # The run's middle half, when all the prompts are done and no stream has ended.
    (early_s, early), (late_s, late) = (progress[len(progress) * quarter // 4] for quarter in (1, 3))
    rate = (late - early) / (late_s - early_s)
    print(f"{whole:,} of {count:,} streams got all {tokens:,} tokens, at {rate:.1f} a second each")
    print(f"memory: {idle:.1f} MB idle; after each quarter of the run {quarters} MB")
    print(f"server: {(cpu_seconds(server.pid) - start_cpu) / seconds:.0%} of a core; lag {state['lag_s']} s")
    return whole == count


def main() -> int:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 5000
    tokens = TOKENS_PER_SECOND * (int(sys.argv[2]) if len(sys.argv) > 2 else 30)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    options = ["--speedup", f"{speedup_for(count, tokens):.5f}", "--port", "0", "--json"]
    with subprocess.Popen([BINARY, "up", *DEPLOYMENT, *options], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            return 0 if measure(server, json.loads(server.stdout.readline())["url"], count, tokens) else 1
        finally:
            server.terminate()


if __name__ == "__main__":
    sys.exit(main())
