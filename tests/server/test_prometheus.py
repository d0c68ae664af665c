import json
import re
import subprocess
import urllib.parse
import urllib.request

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from running import MODEL, ROOT, eventually, racktwin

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
    assert {
        (s.value, s.labels["err_code"], s.labels["err_msg"]) for s in samples["DCGM_FI_DEV_XID_ERRORS"]
    } == {
        (0, "0", "No Error"),
        (63, "63", "ECC page retirement or row remapping recording event"),
        (79, "79", "GPU has fallen off the bus"),
    }
    counts = samples["DCGM_EXP_XID_ERRORS_COUNT"]
    assert {(s.labels.get("xid"), s.value) for s in counts} == {(None, 0), ("63", 1), ("79", 1)}
    assert [s.labels["window_size_in_ms"] for s in counts] == ["300000"] * 72
    assert samples["racktwin_worker_up"][0].value == 1
    assert {sample.value for sample in samples["DCGM_FI_DEV_ENFORCED_POWER_LIMIT"]} == {900}
    assert slow.ok("DELETE", "/racktwin/v1/faults")["faults"] == []


def test_nvlink_traffic_is_a_rate(start):
    server = start(
        "up", MODEL, "--workers", "tp2", "--clients", "8", "--isl", "1", "--osl", "100000", "--speedup", "10"
    )

    def rates():
        samples = samples_of(server)
        # The parser adds its suffix to whatever is typed as a counter.
        names = ("PROF_NVLINK_TX_BYTES", "PROF_NVLINK_RX_BYTES", "DEV_NVLINK_BANDWIDTH_TOTAL_total")
        return [samples["DCGM_FI_" + name][0].value for name in names]

    eventually(lambda: server.state()["time_s"] > 10)
    sent, received, total = rates()
    # Each of 32 layers sums two rows of 4,096 BF16 numbers, and of two GPUs each sends a whole row.
    assert sent == pytest.approx(server.state()["recent"]["output_tok_s"] * 32 * 2 * 4096 * 2, rel=0.3)
    assert (received, total) == (sent, pytest.approx((sent + received) / 1e6, abs=0.5))
    server.ok("PUT", "/racktwin/v1/load", {"concurrency": 0})
    eventually(lambda: rates() == [0, 0, 0])


def test_the_caches_settings_are_labels(start):
    flags = [MODEL, "--workers", "2xtp1", "--engine", "vllm", "--kv-cache-dtype", "fp8"]
    flags += [
        "--gpu-memory-utilization",
        "0.8",
        "--max-step-tokens-per-rank",
        "8192",
        "--max-batch-per-worker",
        "64",
    ]
    infos = samples_of(start("up", *flags))["vllm:cache_config_info"]
    assert [(info.labels["engine"], info.value) for info in infos] == [("0", 1), ("1", 1)]
    expected = {
        "block_size": "16",
        "cache_dtype": "fp8",
        "gpu_memory_utilization": "0.8",
        "enable_prefix_caching": "True",
    }
    assert expected.items() <= infos[0].labels.items()
    estimate = racktwin("estimate", *flags, "--isl", "8", "--osl", "8", "--concurrency", "2", "--json").stdout
    cache_bytes = int(re.search(r'"cache_bytes": (\d+)', estimate)[1])
    # Keys and values of 32 layers, with 8 heads of 128 bytes.
    assert int(infos[0].labels["num_gpu_blocks"]) == cache_bytes // (16 * 2 * 32 * 8 * 128)


def test_a_users_name_stays_one_label(start):
    name = 'a"} 1\nforged{b="\\ é'
    samples = samples_of(start("up", MODEL, "--workers", "tp1", "--served-model-name", name))
    assert samples["vllm:num_requests_running"][0].labels["model_name"] == name
    assert "forged" not in samples
