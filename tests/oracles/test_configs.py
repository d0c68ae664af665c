"""`racktwin model` against every decoder and image-to-text architecture of transformers."""

import copy
import json
import re
import subprocess

import architectures
import pytest
from probe import BUILD

TOLERANCE = 0.005
# Their gate on attention's output is in their code alone: under another name, their keys are a plain model's.
UNTELLABLE = {"beam", "minicpm5_moe"}


@pytest.fixture(scope="module", autouse=True)
def offline():
    """Some default configs would fetch a kernel from the hub."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        yield


@pytest.fixture(scope="module")
def defaults():
    return architectures.defaults()


@pytest.fixture(scope="module")
def variants(defaults):
    return architectures.variants(defaults)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "config.json"

    def answer(config):
        """The JSON, or None for a refusal that names a key."""
        path.write_text(json.dumps(config))
        command = [BUILD / "racktwin", "model", path, "--json", "--kv-cache-dtype", "bf16"]
        done = subprocess.run(
            [*command, "--context", str(architectures.CONTEXT)], capture_output=True, text=True, check=False
        )
        if done.returncode == 0:
            return json.loads(done.stdout)
        assert done.returncode == 2, done.stderr
        assert done.stderr.count("\n") == 1 and "config.json: " in done.stderr, done.stderr
        return None

    return answer


def errors(sizes, answer):
    cache = sum(
        part["cache_bytes"] for part in answer["parts"] if part["kind"] != "recurrent" and not part["draft"]
    )
    pairs = {
        "parameters": (answer["parameters"], sizes.parameters),
        "active": (answer["active_parameters"], sizes.active),
        "cache": (cache / 2, sizes.cached_values),
        # A causal class may leave out the tower that its config has.
        "vision": (answer.get("vision_parameters"), sizes.vision or None),
    }
    return [
        f"{sizes.name}: {what} {ours} for {theirs}"
        for what, (ours, theirs) in pairs.items()
        if None not in (ours, theirs) and abs(ours - theirs) > TOLERANCE * theirs
    ]


def share_loaded(cases, read):
    """Of pairs of sizes and a config that has them. None may be misread."""
    answers = [(sizes, read(config)) for sizes, config in cases]
    loaded = [(sizes, answer) for sizes, answer in answers if answer]
    assert [error for pair in loaded for error in errors(*pair)] == []
    print(f"{len(loaded)} of {len(answers)} load")
    return len(loaded) / len(answers)


def text_models(built):
    wrappers_first = sorted(reversed(built), key=lambda sizes: "text_config" not in sizes.config)
    return {architectures.text_settings(sizes.config).get("model_type"): sizes for sizes in wrappers_first}


def edited(sizes, drop=None, **changes):
    config = copy.deepcopy(sizes.config)
    architectures.text_settings(config).pop(drop, None)
    architectures.text_settings(config).update(changes)
    return sizes, config


def test_default_configs(defaults, read):
    assert len(defaults) > 250
    assert share_loaded([edited(sizes) for sizes in defaults], read) >= 0.8


def test_other_sizes(variants, read):
    assert len(variants) > 300
    assert share_loaded([edited(sizes) for sizes in variants], read) >= 0.7


def test_families_under_a_name_that_is_not_listed(defaults, variants, read):
    cases = [
        edited(sizes, model_type="unheard_of")
        for sizes in [*text_models(defaults).values(), *variants]
        if architectures.text_settings(sizes.config).get("model_type") not in UNTELLABLE
    ]
    assert share_loaded(cases, read) >= 0.25


def test_a_key_that_is_left_out_takes_its_default_or_is_asked_for(defaults, read):
    cases = [
        edited(sizes, drop=key)
        for sizes in text_models(defaults).values()
        if read(sizes.config)
        for key in architectures.text_settings(sizes.config)
        if re.search("key_value|head_dim|expert|shared|moe_|window|layer_types|dense|tie_|rank|gat", key)
    ]
    assert share_loaded(cases, read) >= 0.5
