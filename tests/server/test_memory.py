"""Whatever clients send, the process stays within the 256 MiB that the manual gives."""

import contextlib
import json
import re
from pathlib import Path

import pytest
import tokenizers
from running import BINARY, MODEL, eventually

POST = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"
BODY = 8_300_000
CHOICES = {"prompt": "x" * 500_000, "n": 128, "max_tokens": 1000, "stream": True}


@pytest.fixture
def bounded(start):
    servers = []

    def start_one(*more):
        servers.append(start("up", MODEL, "--workers", "tp1", "--client-timeout", "10min", *more))
        return servers[-1]

    yield start_one
    for server in servers:
        assert server.call("GET", "/health")[0] == 200
        # A sanitizer's own memory is many times the program's.
        if not re.search(rb"__[at]san_init", BINARY.read_bytes()):
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            assert int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) < 256 << 10


def fill_with_choices(server):
    streams = [server.open("POST", "/v1/completions", CHOICES).getresponse() for _ in range(150)]
    assert (streams[0].status, streams[-1].status) == (200, 503)
    return streams


def send_unfinished(server, data, clients):
    held = [server.connect() for _ in range(clients)]
    for client in held:
        with contextlib.suppress(ConnectionError):
            client.sendall(data)
    return held


def test_many_choices_of_long_prompts_then_long_bodies(bounded):
    server = bounded()
    held = fill_with_choices(server)
    held += send_unfinished(server, POST + b"Content-Length: %d\r\n\r\n" % BODY + b" " * (BODY - 1), 40)
    assert held[-1].recv(12) == b"HTTP/1.1 503"
    for client in held:
        client.close()
    eventually(lambda: server.state()["totals"]["waiting"] == 0)
    assert server.ok("POST", "/v1/completions", {"prompt": "hi"})["usage"]["completion_tokens"] == 16
    assert sum(stream.status == 200 for stream in fill_with_choices(server)) > 50


def test_what_is_freed_in_pieces_is_given_back(bounded):
    server = bounded()
    streams = fill_with_choices(server)
    kept = [stream for stream in streams if stream.status == 200][::-12]
    for stream in set(streams) - set(kept):
        stream.close()
    eventually(lambda: server.state()["totals"]["waiting"] <= 128 * len(kept))
    assert server.call("POST", "/v1/completions", {"prompt": [1] * 2_100_000})[0] == 400


def test_heads_of_many_fields(bounded):
    server = bounded()
    held = send_unfinished(server, POST + b"A:\r\n" * 4000 + b"B", 900)
    assert held[-1].recv(12) == b"HTTP/1.1 503"


def test_bodies_of_many_values(bounded):
    server = bounded()
    for value in (b"1,", b"{},", b'"",', b'{"":0},', b"[[[[0]]]],"):
        body = b'{"prompt":[' + value * (BODY // len(value)) + b"1]}"
        assert server.call("POST", "/v1/completions", body)[0] == 413
    # Text, and token ids of the usual length, are still read to the last byte of the limit.
    for prompt in ("{,}" * (BODY // 3), [54_321] * (BODY // 6)):
        body = json.dumps({"prompt": prompt}, separators=",:").encode()
        assert server.call("POST", "/v1/completions", body)[1]["error"]["code"] == "context_length_exceeded"


def test_one_endless_word_under_a_tokenizer(bounded, tmp_path):
    made = tokenizers.Tokenizer(tokenizers.models.BPE({"x": 0, "xx": 1}, [("x", "x")]))
    made.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = tokenizers.decoders.ByteLevel()
    made.save(str(tmp_path / "tokenizer.json"))
    server = bounded("--tokenizer", tmp_path)
    assert server.call("POST", "/v1/completions", {"prompt": "x" * BODY})[0] == 413
    assert server.call("POST", "/v1/completions", {"prompt": "x" * 2_000_000})[0] == 400
