import json
import re
import signal
import socket

import pytest
from running import MODEL, PATIENCE, eventually, racktwin

POST = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"
ENDLESS = {"prompt": "hi", "max_tokens": 100_000, "stream": True}
PLAN = {"model": MODEL, "isl": 1024, "osl": "128", "gpus": 4, "tpot": "20ms"}
LONG_PLAN = {"model": "deepseek-r1", "workload": "agent", "concurrency": 100_000}


def test_it_listens_on_loopback_and_elsewhere_needs_a_key(slow):
    assert slow.url.startswith("http://127.0.0.1:")
    refused = racktwin("up", MODEL, "--workers", "tp1", "--host", "0.0.0.0")
    assert refused.returncode == 2
    assert "needs a key" in refused.stderr
    taken = racktwin("up", MODEL, "--workers", "tp1", "--port", str(slow.port))
    assert taken.returncode == 2
    assert "another --port" in taken.stderr


def test_a_key_guards_all_but_the_page_and_health(start):
    server = start("up", MODEL, "--workers", "tp1", key="sesame")
    nobody = {"Authorization": ""}
    for path in (
        "/metrics",
        "/v1/models",
        "/racktwin/v1/state",
        "/racktwin/v1/faults",
        "/redfish/v1/Chassis",
    ):
        assert (server.call("GET", path, None, nobody)[0], server.call("GET", path)[0]) == (401, 200)
    assert [server.call("GET", path, None, nobody)[0] for path in ("/", "/health")] == [200, 200]


def test_another_sites_page_cannot_drive_it(start):
    server = start("up", MODEL, "--workers", "tp1", "--allowed-host", "rack.test")

    def status(**headers):
        return server.call("POST", "/racktwin/v1/faults", {"part": "pump:0"}, headers)[0]

    for origin in ("http://other.test", "null", "http://127.0.0.1:1", server.url + ".other.test"):
        assert status(Origin=origin) == 403
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test:80"):
        assert status(Host=host, Origin="http://" + host) == 403
    assert server.state()["faults"] == []
    assert [status(Origin=server.url), status(Host="localhost:9"), status(Host="Rack.test")] == [200] * 3


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (POST + b"Content-Length: 8388609\r\n\r\n", 413),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n900000\r\n", 413),
        (POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (b"GET /health HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: gzip\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\n" + b"A: b\r\n" * 4000 + b"\r\n", 431),
        (b"GET /" + b"a" * 20_000, 431),
        (b"\x16\x03\x01 hello\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\r\n\r\n", 400),
        (b"GET /nothing HTTP/1.0\r\nHost: localhost\r\n\r\n", 404),
        (b"GET /v1/completions HTTP/1.0\r\nHost: localhost\r\n\r\n", 405),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_requests_get_a_reason(slow, request_bytes, status):
    head, body = slow.raw(request_bytes).split(b"\r\n\r\n")
    assert int(head.split()[1]) == status
    assert json.loads(body)["error"]["message"]


def test_pipelining_head_and_continue(slow):
    body = b'{"prompt": "hi", "max_tokens": 2}'
    post = POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    answer = slow.raw(
        post % len(body) + body + b"HEAD /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    )
    assert answer.startswith(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200")
    assert answer.count(b"HTTP/1.1 200") == 2
    assert answer.endswith(b"\r\n\r\n")


def test_a_long_trailer_is_refused(slow):
    """It waits behind an answer, so that it is read in one piece."""
    body = b'{"prompt": "hi", "max_tokens": 50}'
    first = POST + b"Content-Length: %d\r\n\r\n" % len(body) + body
    second = POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\nA: " + b"b" * 70_000 + b"\r\n\r\n"
    assert re.findall(rb"HTTP/1.1 (\d+)", slow.raw(first + second)) == [b"200", b"431"]


def test_a_long_pipeline_lets_other_clients_in(slow):
    ask = b"GET /racktwin/v1/faults HTTP/1.1\r\nHost: localhost\r\n"
    with slow.connect() as client:
        other = slow.open("GET", "/health")
        other.getresponse().read()
        slow.process.send_signal(signal.SIGSTOP)
        client.sendall((ask + b"\r\n") * 200 + ask + b"Connection: close\r\n\r\n")
        other.request("POST", "/racktwin/v1/faults", json.dumps({"part": "pump:0"}))
        slow.process.send_signal(signal.SIGCONT)
        answers = client.makefile("rb").read().split(b"HTTP/1.1 200")[1:]
    assert len(answers) == 201
    assert b"pump:0" in answers[-1]


def test_unread_answers_are_limited(start):
    server = start("up", MODEL, "--workers", "tp1", "--gpus", "10368", "--client-timeout", "10min")
    unread = [server.open("GET", "/metrics").getresponse()]
    enough = (256 << 20) // unread[0].length + 1
    unread += [server.open("GET", "/metrics").getresponse() for _ in range(enough)]
    assert (unread[0].status, unread[-1].status) == (200, 503)
    assert server.call("GET", "/health")[0] == 200
    for response in unread:
        response.close()
    eventually(lambda: server.open("GET", "/metrics").getresponse().status == 200)


def test_connections_are_limited(start):
    server = start("up", MODEL, "--workers", "tp1", "--max-connections", "3")
    held = [server.connect() for _ in range(3)]
    assert server.raw(b"").startswith(b"HTTP/1.1 503")
    held.pop().close()
    eventually(lambda: server.call("GET", "/health")[0] == 200)


def test_slow_senders_and_readers_are_dropped(start):
    server = start("up", MODEL, "--workers", "tp1", "--speedup", "300", "--client-timeout", "1s")
    assert server.raw(b"GET /health HTTP/1.1\r\nHo").startswith(b"HTTP/1.1 408")
    assert server.raw(b"").startswith(b"HTTP/1.1 408")
    reader = server.open("POST", "/v1/completions", ENDLESS)
    reader.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    eventually(lambda: server.state()["totals"]["output_tokens"] > 0)
    eventually(lambda: "\nracktwin_connections 1\n" in server.ok("GET", "/metrics"))


def test_plans_match_the_command(slow):
    flags = [word for name, value in PLAN.items() if name != "model" for word in (f"--{name}", str(value))]
    assert slow.ok("POST", "/racktwin/v1/plan", PLAN) == json.loads(
        racktwin("plan", MODEL, *flags, "--json").stdout
    )


def test_the_planner_reads_and_writes_no_file(slow, tmp_path):
    path = str(tmp_path / "mine.toml")
    for key in ("model", "system", "engine", "precision", "workload", "trace", "html", "config", "export"):
        status, answer = slow.call("POST", "/racktwin/v1/plan", PLAN | {key: path})
        assert (status, answer["error"]["param"]) == (400, key)
    assert slow.call("POST", "/racktwin/v1/plan", PLAN | {"gpus": 100_000})[0] == 400


def test_planning_is_one_at_a_time_and_stops_with_its_client(start):
    server = start("up", MODEL, "--workers", "tp1", "--plan-timeout", "10min")
    first = server.open("POST", "/racktwin/v1/plan", LONG_PLAN)
    eventually(lambda: server.call("POST", "/racktwin/v1/plan", {})[1]["error"]["code"] == "planner_busy")
    first.close()
    eventually(lambda: server.call("POST", "/racktwin/v1/plan", PLAN)[0] == 200)


def test_planning_has_a_time_limit(start):
    server = start("up", MODEL, "--workers", "tp1", "--plan-timeout", "50ms")
    status, answer = server.call("POST", "/racktwin/v1/plan", LONG_PLAN)
    assert (status, answer["error"]["code"]) == (503, "plan_timeout")


def test_sigterm_drains(start):
    server = start("up", MODEL, "--workers", "tp1", "--drain-timeout", "10min")
    holder = server.open("POST", "/v1/completions", ENDLESS)
    stream = server.open("POST", "/v1/completions", ENDLESS | {"max_tokens": 300}).getresponse()
    server.process.send_signal(signal.SIGTERM)
    eventually(lambda: server.call("GET", "/health")[0] == 503)
    assert server.call("POST", "/v1/completions", ENDLESS)[1]["error"]["code"] == "draining"
    holder.close()
    events = stream.read().decode().split("\n\n")
    assert (len(events), events[-2]) == (302, "data: [DONE]")
    assert server.process.wait(PATIENCE) == 0


def error_that_ends(stream):
    *_, error, done, _ = stream.read().decode().split("\n\n")
    assert (stream.status, done) == (200, "data: [DONE]")
    return json.loads(error.removeprefix("data: "))["error"]["code"]


def test_what_outlasts_the_drain_ends_in_an_error(start):
    server = start("up", MODEL, "--workers", "tp1", "--drain-timeout", "200ms")
    half_sent = server.open("POST", "/v1/completions", b"{", {"Content-Length": "2"})
    whole = server.open("POST", "/v1/completions", ENDLESS | {"stream": False})
    streams = [
        server.open("POST", "/v1/completions", ENDLESS, {"Connection": wish}).getresponse()
        for wish in ("keep-alive", "close")
    ]
    eventually(lambda: server.state()["totals"]["running"] == 3)
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(PATIENCE) == 0
    assert [error_that_ends(stream) for stream in streams] == ["draining"] * 2
    for response in (half_sent.getresponse(), whole.getresponse()):
        assert (response.status, json.load(response)["error"]["code"]) == (503, "draining")


def test_a_second_signal_stops_at_once(start):
    server = start("up", MODEL, "--workers", "tp1", "--drain-timeout", "10min")
    stream = server.open("POST", "/v1/completions", ENDLESS).getresponse()
    server.process.send_signal(signal.SIGINT)
    eventually(lambda: "second signal" in server.warnings())
    server.process.send_signal(signal.SIGINT)
    assert (server.process.wait(PATIENCE), error_that_ends(stream)) == (0, "draining")


def test_a_host_that_cannot_keep_the_pace_says_so(start):
    server = start("up", MODEL, "--workers", "72xtp1", "--clients", "5000", "--speedup", "10000")
    eventually(lambda: server.state()["is_lagging"])
    assert "cannot keep the pace" in server.warnings()
    eventually(lambda: "\nracktwin_clock_slip_seconds_total 0\n" not in server.ok("GET", "/metrics"))
