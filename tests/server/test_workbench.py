import gzip
import io
import json
import os
import shutil
import signal
import subprocess
import tarfile

import pytest
from running import BINARY, MODEL, PATIENCE, ROOT, Server, eventually

JOBS = "/racktwin/v1/jobs"
UPLOADS = "/racktwin/v1/uploads"
PLAN = {"model": MODEL, "isl": "512", "osl": "64", "gpus": "1"}
LONG = {"command": "plan", "options": {"model": "deepseek-r1", "workload": "agent", "concurrency": 100_000}}
SITE = (ROOT / "examples/sites/retrofit.toml").read_text()
SERVICE = 'format = 1\n{}\n[[service]]\nname = "a"\nisl = 512\nosl = 64\nrequest_rate = "2/s"\n{}\n'
CONFIG = json.dumps(
    {
        "model_type": "llama",
        "hidden_size": 256,
        "intermediate_size": 512,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "vocab_size": 1000,
        "max_position_embeddings": 4096,
    }
)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where a server that starts now keeps its uploads."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.fixture
def bench(scratch, start):
    return start("ui")


def ask(server, command, options, files=None, **more):
    """The job's status, once it has ended."""
    ids = {
        name: server.ok("POST", UPLOADS, text.encode() if isinstance(text, str) else text)["id"]
        for name, text in (files or {}).items()
    }
    job = server.ok("POST", JOBS, {"command": command, "options": options, "files": ids, **more})
    return eventually(
        lambda: (now := server.ok("GET", f"{JOBS}/{job['id']}"))["state"] in ("done", "failed") and now
    )


def part(server, job, name):
    assert job["state"] == "done", job
    return server.open("GET", f"{JOBS}/{job['id']}/{name}").getresponse().read()


@pytest.mark.parametrize(
    ("command", "options", "files"),
    [
        ("plan", PLAN | {"model": "tiny.json", "all_layouts": True}, {"tiny.json": CONFIG}),
        ("plan", PLAN | {"isl": "sizes.csv:n"}, {"sizes.csv": "n\n100\n200\n300\n"}),
        (
            "fleet",
            {"file": "f.toml"},
            {"f.toml": SERVICE.format('site = "s.toml"', f'model = "{MODEL}"'), "s.toml": SITE},
        ),
        ("train", {"model": MODEL, "gpus": 8, "global_batch": 8, "seq_len": 1024}, {}),
        ("site", {"file": "my hall.toml", "racks": 9}, {"my hall.toml": gzip.compress(SITE.encode())}),
        ("cost", {"racks": 2, "system": "mine.toml"}, {"mine.toml": 'format = 1\nbase = "gb200-nvl72"\n'}),
    ],
)
def test_an_answer_and_its_report_are_the_commands_own(bench, tmp_path, command, options, files):
    job = ask(bench, command, options, files)
    answer = part(bench, job, "json")
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    own = subprocess.run(
        ["sh", "-c", f"{job['command']} --json --html report.html"],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{BINARY.parent}:{os.environ['PATH']}"},
        capture_output=True,
        timeout=PATIENCE,
        check=False,
    )
    assert answer == own.stdout
    assert part(bench, job, "report") == (tmp_path / "report.html").read_bytes()


def test_launch_files_are_one_archive_that_names_no_folder_of_the_servers(bench, scratch):
    job = ask(bench, "plan", PLAN | {"model": "config.json"}, {"config.json": CONFIG}, launch_files=True)
    archive = part(bench, job, "launch")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert tar.extractfile("racktwin-launch/job.sbatch").read().startswith(b"#!")
    assert str(scratch).encode() not in archive


def test_only_uploads_are_read(bench, tmp_path):
    site, system, config, sizes = (tmp_path / name for name in ("s.toml", "base.toml", "c.json", "n.csv"))
    site.write_text(SITE)
    system.write_text('format = 1\nbase = "gb200-nvl72"\n')
    config.write_text(CONFIG)
    sizes.write_text("n\n100\n")
    for command, options, files in [
        ("site", {"file": str(site)}, {}),
        ("site", {"file": "../../../s.toml"}, {"other.toml": SITE}),
        ("site", {"system": "mine.toml"}, {"mine.toml": f'format = 1\nbase = "{system}"\n'}),
        ("plan", PLAN | {"model": str(config)}, {}),
        ("plan", PLAN | {"isl": f"{sizes}:n"}, {}),
        ("fleet", {"file": "f.toml"}, {"f.toml": SERVICE.format(f'site = "{site}"', f'model = "{MODEL}"')}),
        ("check", {"log": str(tmp_path)}, {}),
        ("check", {"log": "-"}, {}),
    ]:
        assert "was not uploaded" in ask(bench, command, options, files)["error"]["message"], options
    assert "fetches nothing" in ask(bench, "plan", PLAN | {"model": "acme/tiny"})["error"]["message"]


def test_files_find_each_other_by_name_and_only_in_their_own_question(bench):
    fleet = {"f.toml": SERVICE.format('site = "../sites/s.toml"', f'model = "{MODEL}"')}
    job = ask(bench, "fleet", {"file": "f.toml"}, fleet | {"s.toml": SITE})
    assert json.loads(part(bench, job, "json"))["systems"][0]["site"]["site"] == "Old hall, retrofitted"
    assert ask(bench, "fleet", {"file": "f.toml"}, fleet)["state"] == "failed"


def test_nothing_is_written_elsewhere(bench, tmp_path):
    path = tmp_path / "out.json"
    for command, key in [
        ("plan", "export"),
        ("plan", "html"),
        ("cost", "csv"),
        ("train", "timeline"),
        ("site", "init"),
    ]:
        status, answer = bench.call("POST", JOBS, {"command": command, "options": {key: str(path)}})
        assert (status, answer["error"]["param"]) == (400, key)
    assert bench.call("POST", JOBS, {"command": "calibrate"})[0] == 400
    filler = f'[[training]]\nname = "t"\nmodel = "{MODEL}"\ntimeline = "{path}"\n'
    filler += "gpus = 8\nglobal_batch = 8\nseq_len = 1024"
    ask(bench, "fleet", {"file": "f.toml"}, {"f.toml": SERVICE.format("", f'model = "{MODEL}"\n{filler}')})
    assert not path.exists()
    upload = bench.ok("POST", UPLOADS, b"x")["id"]
    for name in ("../out.json", str(path), "..", ""):
        assert bench.call("POST", JOBS, {"command": "cost", "files": {name: upload}})[0] == 400


def test_uploads_are_bounded_private_and_removed(scratch, start):
    bench = start("ui")
    assert not list(scratch.iterdir())
    head = f"POST {UPLOADS} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {(8 << 20) + 1}\r\n\r\n"
    assert bench.raw(head.encode()).startswith(b"HTTP/1.1 413")
    first = bench.ok("POST", UPLOADS, b"first")["id"]
    assert bench.ok("POST", UPLOADS, b"first")["id"] == first
    (folder,) = scratch.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    for count in range(33):
        bench.ok("POST", UPLOADS, bytes([count]) * (8 << 20))
    assert sum(each.stat().st_size for each in folder.iterdir()) == 256 << 20
    status, answer = bench.call("POST", JOBS, {"command": "site", "files": {"a": first}})
    assert (status, answer["error"]["code"]) == (410, "upload_gone")
    for count in range(2001):
        bench.ok("POST", UPLOADS, str(count).encode())
    assert len(list(folder.iterdir())) == 2000
    bench.stop()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_uploads_go_however_the_server_ends(scratch, number):
    bench = Server("ui")
    try:
        assert ask(bench, "site", {"file": "s.toml"}, {"s.toml": SITE})["state"] == "done"
        assert list(scratch.iterdir())
    finally:
        bench.process.send_signal(number)
    assert bench.process.wait(PATIENCE) == -number
    eventually(lambda: not list(scratch.iterdir()))


def test_a_server_removes_the_uploads_that_a_power_cut_left_and_no_others(bench, scratch, start):
    bench.ok("POST", UPLOADS, b"in use")
    (living,) = scratch.iterdir()
    left = shutil.copytree(living, living.with_name(living.name[:-6] + "000000"))
    other = shutil.copytree(living, scratch / "racktwin-launch")
    start("ui").ok("POST", UPLOADS, b"new")
    assert not left.exists()
    assert [each.read_bytes() for folder in (living, other) for each in folder.iterdir()] == [b"in use"] * 2


def test_other_sites_and_clients_without_the_key_are_refused(scratch, start):
    bench = start("ui", key="the-key-of-this-test")
    for path in (UPLOADS, JOBS):
        assert bench.call("POST", path, {}, {"Origin": "http://other.example"})[0] == 403
        assert bench.call("POST", path, {}, {"Authorization": "Bearer wrong"})[0] == 401


def test_a_job_has_no_time_limit_and_can_be_cancelled(scratch, start):
    bench = start("ui", "--plan-timeout", "1ms")
    long = f"{JOBS}/{bench.ok('POST', JOBS, LONG)['id']}"
    assert long.endswith(bench.ok("POST", JOBS, LONG)["id"])
    assert bench.ok("POST", JOBS, {"command": "cost"})["state"] == "waiting"
    assert bench.call("GET", f"{long}/json")[0] == 409
    bench.ok("DELETE", long)
    assert bench.call("GET", long)[1]["error"]["code"] == "job_gone"
    assert ask(bench, "plan", PLAN)["state"] == "done"


def test_a_job_that_nobody_asks_after_gives_way(bench):
    long = bench.ok("POST", JOBS, LONG)["id"]
    assert ask(bench, "cost", {})["state"] == "done"
    assert bench.call("GET", f"{JOBS}/{long}")[0] == 404


def test_an_error_names_its_option(bench):
    assert ask(bench, "plan", PLAN | {"isl": "-5"})["error"]["param"] == "isl"
    status, answer = bench.call("POST", JOBS, {"command": "plan", "options": {"system": ["hgx-h100"] * 5}})
    assert (status, answer["error"]["param"]) == (400, "system")


def test_forms_have_defaults_limits_and_choices(bench):
    plan = {option["name"]: option for option in bench.ok("GET", "/racktwin/v1/forms")["commands"]["plan"]}
    assert (plan["max_pp"]["default"], plan["max_pp"]["limits"]) == ("128", "1 to 128")
    assert plan["billing_unit"]["choices"] == ["gpu", "node", "rack"]
    assert "fastest" in plan["precision"]["choices"]
    assert MODEL in plan["model"]["choices"]
    assert (plan["system"]["group"], plan["system"]["repeatable"]) == ("Machine", True)
    assert not {"html", "export", "config"} & set(plan)
