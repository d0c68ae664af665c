import json
import re
import subprocess
import urllib.parse
import urllib.request

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from running import MODEL, ROOT, eventually

EXAMPLES = ROOT / "examples/prometheus"


def samples_of(server):
    samples = {}
    for family in text_string_to_metric_families(server.ok("GET", "/metrics")):
        for sample in family.samples:
            samples.setdefault(sample.name, []).append(sample)
    return samples


@pytest.fixture
def prometheus(tmp_path):
    """Starts Prometheus with the shipped configuration, and gives a function that queries it."""
    processes = []

    def scrape(server):
        config = (
            (EXAMPLES / "prometheus.yml").read_text().replace(":8000", f":{server.port}").replace("5s", "1s")
        )
        (tmp_path / "prometheus.yml").write_text(config.replace("alerts.yml", str(EXAMPLES / "alerts.yml")))
        log = tmp_path / "log"
        with log.open("w") as errors:
            # Debian's build looks for both under /etc and /var.
            paths = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
            command = ["prometheus", "--web.listen-address=127.0.0.1:0", *paths]
            processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=errors))
        eventually(lambda: "ready to receive" in log.read_text())
        sockets = psutil.Process(processes[0].pid).net_connections()
        port = next(each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN)

        def query(expression):
            url = f"http://127.0.0.1:{port}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
            with urllib.request.urlopen(url) as answer:
                return json.load(answer)["data"]["result"]

        return query

    yield scrape
    for process in processes:
        process.terminate()
        process.wait()


def test_promtool_passes_the_rules_and_the_configuration():
    for kind, name in (("rules", "alerts.yml"), ("config", "prometheus.yml")):
        subprocess.run(["promtool", "check", kind, EXAMPLES / name], check=True)


def test_every_series_that_a_rule_names_exists(slow):
    expressions = "".join(re.findall(r"expr: .*\n", (EXAMPLES / "alerts.yml").read_text()))
    named = set(re.findall(r"(?:racktwin_|DCGM_|vllm:)\w+", expressions))
    assert len(named) > 10
    assert named <= samples_of(slow).keys()


def test_an_alert_fires_after_a_pump_fails(start, prometheus):
    server = start("up", MODEL, "--workers", "9xtp8", "--clients", "64")
    query = prometheus(server)
    assert len(eventually(lambda: query("DCGM_FI_DEV_POWER_USAGE"))) == 72
    assert len(eventually(lambda: query("rate(vllm:generation_tokens_total[10s]) > 0"))) == 9
    assert query('ALERTS{alertname!="HostCannotKeepPace"}') == []
    server.fail("pump:1")
    firing = 'ALERTS{alertname="PumpFailed",alertstate="firing"}'
    assert [alert["metric"]["pump"] for alert in eventually(lambda: query(firing))] == ["1"]
    server.ok("DELETE", "/racktwin/v1/faults/pump%3A1")
    eventually(lambda: not query(firing))


def test_counters_count_what_was_asked(fast):
    for tokens in (10, 25):
        fast.ok("POST", "/v1/completions", {"prompt": [7] * 50, "max_tokens": tokens})
    samples = samples_of(fast)

    def total(name):
        return sum(sample.value for sample in samples["vllm:" + name])

    assert (total("prompt_tokens_total"), total("generation_tokens_total")) == (100, 35)
    assert total("request_success_total") == total("time_to_first_token_seconds_count") == 2
    assert total("inter_token_latency_seconds_count") == 33
    phases = sum(total(f"request_{phase}_time_seconds_sum") for phase in ("queue", "prefill", "decode"))
    assert phases == pytest.approx(total("e2e_request_latency_seconds_sum"))


def test_xid_errors_and_the_power_cap_show(slow):
    slow.fail("gpu:17")
    slow.fail("gpu:0", xid=63, fatal=False)
    slow.ok("PUT", "/racktwin/v1/power-cap", {"watts": 900})
    samples = samples_of(slow)
    errors = {
        (s.labels["hostname"], s.labels["gpu"]): s.value for s in samples["DCGM_FI_DEV_XID_ERRORS"] if s.value
    }
    assert errors == {("rack0-tray4", "1"): 79, ("rack0-tray0", "0"): 63}
    assert samples["racktwin_worker_up"][0].value == 1
    assert {sample.value for sample in samples["DCGM_FI_DEV_ENFORCED_POWER_LIMIT"]} == {900}
    assert slow.ok("DELETE", "/racktwin/v1/faults")["faults"] == []


def test_a_users_name_stays_one_label(start):
    name = 'a"} 1\nforged{b="\\ é'
    samples = samples_of(start("up", MODEL, "--workers", "tp1", "--served-model-name", name))
    assert samples["vllm:num_requests_running"][0].labels["model_name"] == name
    assert "forged" not in samples
