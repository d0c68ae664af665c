"""Runs the exported gate under nginx, before a stand-in server on loopback, and with_key.py."""

import http.client
import http.server
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from check import PROGRAM

KEY = "sk-a.B_0/+="
first_part_was_read = threading.Event()
reached: list[str] = []


class Server(http.server.BaseHTTPRequestHandler):
    """Sends a request's size, and the rest of its answer only once the client has that."""

    def do_POST(self) -> None:
        reached.append(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d\n" % len(body))
        self.wfile.write(b"streamed" if first_part_was_read.wait(10) else b"buffered")

    def log_message(self, *_: object) -> None:
        pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def check_requests(port: int) -> None:
    client = http.client.HTTPConnection("127.0.0.1", port, timeout=20)

    def ask(path: str, key: str = "", body: bytes = b"{}") -> http.client.HTTPResponse:
        client.request("POST", path, body, {"Authorization": f"Bearer {key}"} if key else {})
        return client.getresponse()

    def status(path: str, key: str = "") -> int:
        answer = ask(path, key)
        answer.read()
        return answer.status

    for _ in range(100):
        try:
            assert status("/gate") == 204
            break
        except ConnectionRefusedError:
            client.close()
            time.sleep(0.1)
    answer = ask("/v1/completions", KEY, bytes(5_000_000))
    assert answer.readline() == b"5000000\n"
    first_part_was_read.set()
    assert answer.read() == b"streamed"
    # These follow on the connection that brought the key.
    assert [status("/v1/completions", key) for key in ("", "wrong", KEY + "x", KEY.lower())] == [401] * 4
    assert [status(path) for path in ("/metrics", "/health/more", "/health")] == [401, 401, 200]
    assert reached == ["/v1/completions", "/health"], reached


def check_gate(folder: Path) -> None:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    port = free_port()
    scratch = folder / "scratch"
    scratch.mkdir()
    command = [folder / "gate.sh", f"127.0.0.1:{port}", str(server.server_port), "/health"]
    for bad in ("", 'two "words"'):
        assert subprocess.run(command, env=os.environ | {"API_KEY": bad}, capture_output=True).returncode == 2
    with subprocess.Popen(command, env=os.environ | {"API_KEY": KEY, "TMPDIR": str(scratch)}) as gate:
        try:
            check_requests(port)
            assert [each.stat().st_mode & 0o077 for each in scratch.iterdir()] == [0]
        finally:
            gate.terminate()
    assert not list(scratch.iterdir())


def check_with_key(folder: Path) -> None:
    (folder / "echo.py").write_text("import sys; print(sys.argv[1:], open('/proc/self/cmdline').read())")
    command = [sys.executable, "with_key.py", "-m", "echo", "--port", "1"]
    said = subprocess.check_output(command, cwd=folder, env={"API_KEY": KEY}, text=True)
    assert said.startswith(str(["--port", "1", f"--api-key={KEY}"])) and said.count(KEY) == 1, said


def main() -> None:
    question = "estimate qwen3-8b --workers tp1 --isl 64 --osl 8 --concurrency 4 --export"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([PROGRAM, *question.split(), folder], check=True, capture_output=True)
        check_gate(Path(folder))
        check_with_key(Path(folder))
    print("keys: 2 passed, 0 failed")


if __name__ == "__main__":
    main()
