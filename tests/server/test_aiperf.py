import json
import subprocess

import pytest
import tokenizers
from running import racktwin

# Slow steps, so that the test host's own delays are small beside them.
# The step budget is given, since `estimate` would tune it to the load and `up` cannot.
DEPLOYMENT = ["llama-3.1-405b", "--precision", "fp8", "--workers", "tp4", "--max-step-tokens-per-rank=8192"]
SPEEDUP = 0.5
ISL, OSL, CLIENTS, REQUESTS = 4096, 48, 4, 12


@pytest.fixture
def tokenizer(tmp_path):
    """A token for each byte."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    made = tokenizers.Tokenizer(tokenizers.models.BPE({letter: at for at, letter in enumerate(alphabet)}, []))
    made.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = tokenizers.decoders.ByteLevel()
    folder = tmp_path / "tokenizer"
    folder.mkdir()
    made.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    return str(folder)


def test_aiperf_measures_what_estimate_predicts(start, tokenizer, tmp_path):
    server = start("up", *DEPLOYMENT, "--tokenizer", tokenizer, "--speedup", str(SPEEDUP))
    load = f"--isl {ISL} --osl {OSL} --concurrency {CLIENTS}".split()
    command = (
        f"aiperf profile --model {DEPLOYMENT[0]} --url {server.url} --endpoint-type chat --streaming "
        f"--request-count {REQUESTS} --extra-inputs ignore_eos:true --use-server-token-count --ui-type none "
        "--no-gpu-telemetry --no-server-metrics --workers-max 1 --record-processors 1 --random-seed 1"
    ).split()
    subprocess.run(
        [*command, *load, "--tokenizer", tokenizer, "--artifact-dir", tmp_path / "run"],
        cwd=tmp_path,
        timeout=900,
        check=True,
    )
    measured = json.loads((tmp_path / "run/profile_export_aiperf.json").read_text())
    predicted = json.loads(
        racktwin("estimate", *DEPLOYMENT, *load, "--requests", str(REQUESTS), "--json").stdout
    )
    assert (measured["input_sequence_length"]["avg"], measured["output_sequence_length"]["avg"]) == (ISL, OSL)
    for theirs, ours in (("time_to_first_token", "ttft_ms"), ("inter_token_latency", "tpot_ms")):
        print(
            f"{ours}: AIPerf {measured[theirs]['avg'] * SPEEDUP:.1f}, estimate {predicted[ours]['mean']:.1f}"
        )
        assert measured[theirs]["avg"] * SPEEDUP == pytest.approx(predicted[ours]["mean"], rel=0.1)
