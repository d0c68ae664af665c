"""`racktwin run` and `racktwin precision` against transformers."""

import copy
import functools
import json
import subprocess
from pathlib import Path

import formulas
import httpx2
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from huggingface_hub import snapshot_download
from probe import BUILD
from safetensors.torch import load_file, save_file
from tiny_families import IMAGE_TOKEN, MODELS, make_model
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (
    "A rack of seventy-two processors draws as much power as a street of houses, and nearly all of it "
    "leaves as warm water. The pumps run day and night. When one of them stops, the others take up its "
    "share, and nobody who is asking the machine a question notices anything at all."
)

PROMPTS = [[(7 * at * at + 3) % 101 for at in range(21)], [5, 9]]


def racktwin(*arguments, status=0):
    command = [BUILD / "racktwin", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if status == 0 else done.stderr


def run_ids(folder, *flags, prompts=PROMPTS, status=0):
    words = [word for ids in prompts for word in ("--prompt-ids", ",".join(map(str, ids)))]
    return racktwin(
        "run", folder, *words, "--max-tokens", 6, "--ignore-eos", "--logits", *flags, status=status
    )


def logit_error(model, result, prompts=PROMPTS, pixels=None):
    """The largest difference from the model's logits for the same tokens, over their largest magnitude."""
    errors = []
    for index, (prompt, output) in enumerate(zip(prompts, result["outputs"], strict=True)):
        pictures = {"pixel_values": pixels[index]} if pixels else {}
        with torch.no_grad():
            ids = torch.tensor([prompt + output["token_ids"][:-1]])
            expected = model(ids, use_cache=False, **pictures).logits[0, len(prompt) - 1 :]
        errors.append(((torch.tensor(output["logits"]) - expected).abs().max() / expected.abs().max()).item())
    return max(errors)


# Recurrent and compressed blocks, and indexers that choose runs, need a sequence's positions on one rank.
WITHOUT_CP = ("qwen3.5", "qwen3-next", "nemotron", "deepseek-4", "kimi-linear", "glm5-next", "minimax-m3")


@pytest.mark.parametrize("name", [name for name in MODELS if name != "llava"])
def test_tiny_models_match_transformers_on_any_layout(name, tmp_path):
    model = make_model(name, tmp_path)
    names = load_file(tmp_path / "model.safetensors")
    if name.endswith("fused"):
        assert any(key.endswith("experts.down_proj") for key in names)
    cp = 1 if name.startswith(WITHOUT_CP) else 3
    if cp == 1:
        assert "cp" in run_ids(tmp_path, "--workers", "cp2", status=2)
    layouts = ["tp1", f"tp=4,dp=2,cp={cp},pp=3"]
    if any("experts" in key for key in names):
        layouts += [f"tp=2,dp=2,cp={cp},ep={4 * cp}", "tep4"]
    for layout in layouts:
        result = run_ids(tmp_path, "--workers", layout, "--chunk-tokens", 8, "--redundant-experts", 3)
        error = logit_error(model, result)
        print(f"{name} on {layout}: {error:.1e}")
        assert error < 1e-4
        assert (result["fabric_bytes"] > 0) == (layout != "tp1")
        assert result["predicted_step_ms"] > 0


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def spread(prompt, tokens):
    return [each for token in prompt for each in [token] * (tokens if token == IMAGE_TOKEN else 1)]


@pytest.mark.parametrize(("strategy", "layer", "tokens"), [("default", -2, 9), ("full", 1, 10)])
def test_llava_reads_pictures_as_transformers_does_on_any_layout(strategy, layer, tokens, tmp_path):
    model = make_model("llava", tmp_path)
    choice = {"vision_feature_select_strategy": strategy, "vision_feature_layer": layer}
    model.config.update(choice)
    edit_config(tmp_path, **choice)
    pixels = torch.randn(3, 3, 12, 12)
    save_file({"pixel_values": pixels}, tmp_path / "pictures")
    marked = [[4, IMAGE_TOKEN, 7, 8, IMAGE_TOKEN, 3], [IMAGE_TOKEN, 5]]
    prompts = [spread(prompt, tokens) for prompt in marked]
    flags = ["--pixel-values", tmp_path / "pictures", "--chunk-tokens", 8]
    for layout, given in [("tp1", marked), ("tp4", prompts), ("tp=2,dp=2,pp=3", marked)]:
        result = run_ids(tmp_path, *flags, "--workers", layout, prompts=given)
        error = logit_error(model, result, prompts, [pixels[:2], pixels[2:]])
        print(f"llava on {layout}: {error:.1e}")
        assert error < 1e-4
    assert "3 pictures" in run_ids(tmp_path, *flags, prompts=marked[:1], status=2)
    assert "--pixel-values" in run_ids(tmp_path, prompts=marked, status=2)
    save_file({"pixel_values": torch.ones(3, 3, 16, 16)}, tmp_path / "pictures")
    assert "[3, 3, 12, 12]" in run_ids(tmp_path, *flags, prompts=marked, status=2)


def edit_tensors(folder, changes):
    tensors = {**load_file(folder / "model.safetensors"), **changes}
    save_file({key: value.clone() for key, value in tensors.items() if value is not None}, folder / "edited")
    (folder / "edited").replace(folder / "model.safetensors")


def test_reads_the_rope_keys_of_transformers_4(tmp_path):
    model = make_model("deepseek", tmp_path)
    scaling = {
        "type": "yarn",
        "factor": 8,
        "original_max_position_embeddings": 32,
        "mscale": 1,
        "mscale_all_dim": 0.7,
    }
    edit_config(tmp_path, rope_parameters=None, rope_theta=500, rope_scaling=scaling)
    assert logit_error(model, run_ids(tmp_path)) < 1e-4


def test_an_fp8_checkpoint_runs_as_its_decoded_weights(tmp_path):
    model = make_model("qwen3", tmp_path)
    packed = {}
    for key, weights in model.state_dict().items():
        if key.endswith("proj.weight"):
            scale = weights.abs().max() / 448
            packed[key] = (weights / scale).to(torch.float8_e4m3fn)
            packed[key + "_scale_inv"] = scale.expand(*((size + 127) // 128 for size in weights.shape))
            weights.copy_(packed[key].float() * scale)
    edit_tensors(tmp_path, packed)
    edit_config(tmp_path, quantization_config={"quant_method": "fp8", "weight_block_size": [128, 128]})
    assert logit_error(model, run_ids(tmp_path, "--workers", "tp2")) < 1e-4
    assert 1e-3 < logit_error(model, run_ids(tmp_path, "--precision", "fp8")) < 0.5


def test_reads_deepseek_v4s_config_as_released(tmp_path):
    model = make_model("deepseek-4", tmp_path)
    scaling = {"type": "yarn", "factor": 8, "original_max_position_embeddings": 32}
    edit_config(tmp_path, rope_parameters=None, partial_rotary_factor=None, rope_scaling=scaling)
    assert logit_error(model, run_ids(tmp_path)) < 1e-4


def test_gpt_oss_runs_from_the_mxfp4_blocks_of_its_release(tmp_path):
    model = make_model("gpt-oss", tmp_path)
    packed = {}
    for key, weights in model.state_dict().items():
        if key.endswith(("experts.gate_up_proj", "experts.down_proj")):
            experts, inputs, outputs = weights.shape
            blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
            scales = torch.randint(121, 124, blocks.shape[:-1], dtype=torch.uint8)
            packed |= {key: None, key + "_blocks": blocks, key + "_scales": scales}
            weights.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
    edit_tensors(tmp_path, packed)
    assert logit_error(model, run_ids(tmp_path, "--workers", "tep2")) < 1e-4


def nvfp4(values):
    """The packed elements, the block scales, the tensor's scale, and what they decode to."""
    packed, scales = formulas.nvfp4_transformer_engine(values.numpy())
    codes = np.stack([packed & 15, packed >> 4], axis=1).view(formulas.E2M1).astype(np.float32)
    scale = values.abs().max() / 2688
    decoded = torch.from_numpy(codes.reshape(-1, 16) * scales.astype(np.float32)).view(values.shape) * scale
    return torch.from_numpy(packed), torch.from_numpy(scales.view(np.uint8)), scale, decoded


def test_an_nvfp4_checkpoint_runs_as_its_decoded_weights_and_with_its_input_scales(tmp_path):
    model = make_model("llama-linear", tmp_path)
    packed = {}
    for key, weights in model.state_dict().items():
        if key.endswith("proj.weight"):
            elements, scales, packed[key + "_scale_2"], decoded = nvfp4(weights)
            packed[key] = elements.view(len(weights), -1)
            packed[key + "_scale"] = scales.view(len(weights), -1).view(torch.float8_e4m3fn)
            weights.copy_(decoded)
    edit_tensors(tmp_path, packed)
    (tmp_path / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4"}}')
    assert logit_error(model, run_ids(tmp_path, "--workers", "tp2")) < 1e-4
    dynamic = logit_error(model, run_ids(tmp_path, "--precision", "nvfp4"))
    # A calibrated range that is far too small clips every input.
    edit_tensors(
        tmp_path, {key[:-14] + "input_scale": torch.tensor(1e-6) for key in packed if key.endswith("_2")}
    )
    assert 1e-3 < dynamic < logit_error(model, run_ids(tmp_path, "--precision", "nvfp4"))


def test_shrunk_hbm_fails_on_one_gpu_and_runs_on_the_rack(tmp_path):
    model = make_model("mixtral", tmp_path)
    system = tmp_path / "small.toml"
    system.write_text('base = "gb200-nvl72"\n[gpu]\nhbm = "256KiB"\n')
    assert "short" in run_ids(tmp_path, "--system", system, status=3)
    result = run_ids(tmp_path, "--system", system, "--workers", "tp=4,dp=6,pp=3,ep=6", "--chunk-tokens", 8)
    assert result["gpus"] == 72
    assert result["peak_hbm_bytes"] <= 256 * 1024
    assert logit_error(model, result) < 1e-4


EXPERT = "model.layers.2.block_sparse_moe.experts.4.w2.weight"


def truncate(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])


DAMAGE = {
    "truncated": (truncate, "model.norm.weight"),
    "missing": (lambda folder: edit_tensors(folder, {EXPERT: None}), EXPERT),
    "misshapen": (lambda folder: edit_tensors(folder, {EXPERT: torch.ones(96, 64)}), EXPERT),
    "nan": (lambda folder: edit_tensors(folder, {EXPERT: torch.full((64, 96), torch.nan)}), EXPERT),
    "stray": (lambda folder: edit_tensors(folder, {EXPERT[:-6] + "bias": torch.ones(64)}), "w2.bias"),
    "fewer-layers": (lambda folder: edit_config(folder, num_hidden_layers=2), "model.layers.2."),
    "more-layers": (lambda folder: edit_config(folder, num_hidden_layers=4), "model.layers.3."),
    "family": (
        lambda folder: edit_config(folder, model_type="qwen3_vl_moe", head_dim=16, moe_intermediate_size=96),
        "does not compute the family",
    ),
    "activation": (lambda folder: edit_config(folder, hidden_act="mish"), "hidden_act"),
    "tied": (lambda folder: edit_config(folder, tie_word_embeddings=True), "lm_head"),
    "rope": (lambda folder: edit_config(folder, rope_scaling={"rope_type": "longrope"}), "longrope"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_or_unknown_checkpoint_exits_2_and_names_the_cause(damage, tmp_path):
    make_model("mixtral", tmp_path)
    spoil, cause = DAMAGE[damage]
    spoil(tmp_path)
    assert cause in run_ids(tmp_path, status=2)


UNCOMPUTED = {
    "kimi-k3's gate": ("kimi-linear", {"mla_use_output_gate": True}, "mla_use_output_gate"),
    "kimi-k3's residuals": ("kimi-linear", {"attn_res_block_size": 2}, "attn_res_block_size"),
    "bounded steps": ("nemotron", {"time_step_limit": [0.0, 0.5]}, "time_step_limit"),
    "two-way text": ("gemma4", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
    "foreign routing": ("mixtral", {"routed_scaling_factor": 2.0}, "routing_scale"),
}


@pytest.mark.parametrize("case", UNCOMPUTED)
def test_an_option_that_is_not_computed_exits_2_by_name(case, tmp_path):
    name, changes, cause = UNCOMPUTED[case]
    make_model(name, tmp_path)
    edit_config(tmp_path, **changes)
    assert cause in run_ids(tmp_path, status=2)


def test_a_table_that_names_no_expert_exits_2(tmp_path):
    make_model("deepseek-4-fused", tmp_path)
    edit_tensors(tmp_path, {"model.layers.0.mlp.gate.tid2eid": torch.full((101, 2), 6)})
    assert "from 0 to 5" in run_ids(tmp_path, status=2)


@pytest.mark.parametrize("name", ["gpt-oss", "nemotron", "glm-5", "gemma4-moe", "deepseek-4", "glm5-next"])
def test_precision_streams_the_newer_blocks_to_the_perplexity_of_transformers(name, tmp_path):
    model = make_model(name, tmp_path)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer.model = tokenizers.models.BPE({letter: at for at, letter in enumerate(letters)}, [])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    text = TEXT[:60].replace(" ", "_")
    (tmp_path / "text.txt").write_text(text)
    ids = torch.tensor(tokenizer.encode(text).ids)
    with torch.no_grad():
        surprise = torch.nn.functional.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:])
    result = racktwin("precision", tmp_path, "--text", tmp_path / "text.txt", "--max-kl", 0.2)
    rows = {row["name"]: row for row in result["formats"]}
    assert rows["fp32"]["perplexity"] == pytest.approx(surprise.exp().item(), rel=1e-4)
    assert 0 < rows["bf16"]["kl"] < rows["nvfp4"]["kl"]
    assert result["recipe"]["kl"] <= 0.2


@functools.cache
def smol():
    try:
        folder = snapshot_download(SMOL, allow_patterns=["*.json", "model.safetensors"])
    except (OSError, httpx2.HTTPError) as error:
        pytest.skip(f"{SMOL} could not be downloaded: {error}")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    return folder, model, transformers.AutoTokenizer.from_pretrained(folder)


def test_a_real_model_gives_the_greedy_tokens_of_transformers_on_1_and_72_gpus():
    _, model, tokenizer = smol()
    question = [{"role": "user", "content": "Name the capital of Japan (東京?), briefly 🙂"}]
    prompts = [TEXT, tokenizer.apply_chat_template(question, tokenize=False, add_generation_prompt=True)]
    expected = []
    for prompt in prompts:
        ids = tokenizer(prompt, return_tensors="pt")
        expected.append(
            model.generate(**ids, max_new_tokens=24, do_sample=False)[0, ids.input_ids.shape[1] :].tolist()
        )
    for layout in ["tp1", "tp=3,cp=4,pp=6"]:
        result = racktwin(
            "run", SMOL, "--workers", layout, "--max-tokens", 24, *(f"--prompt={each}" for each in prompts)
        )
        assert [output["token_ids"] for output in result["outputs"]] == expected
        assert result["text"] == tokenizer.decode(expected[0], skip_special_tokens=True)


def test_precision_gives_the_perplexity_of_transformers_and_a_recipe_that_other_commands_take(tmp_path):
    folder, model, tokenizer = smol()
    text, recipe = tmp_path / "text.txt", tmp_path / "recipe.toml"
    text.write_text(TEXT)
    result = racktwin(
        "precision",
        folder,
        "--text",
        text,
        "--max-kl",
        0.1,
        "--sensitivity-tokens",
        24,
        "--recipe-out",
        recipe,
    )
    ids = tokenizer(TEXT, return_tensors="pt").input_ids
    with torch.no_grad():
        expected = model(ids, labels=ids).loss.exp().item()
    rows = {row["name"]: row for row in result["formats"]}
    assert rows["fp32"]["perplexity"] == pytest.approx(expected, rel=1e-4)
    assert 0 < rows["bf16"]["kl"] < rows["fp8"]["kl"] < rows["nvfp4"]["kl"]
    assert result["recipe"]["kl"] <= 0.1
    assert 4.5 < result["recipe"]["bits_per_weight"] < 8

    again = racktwin("precision", folder, "--text", text, "--precision", recipe, "--threads", 1)
    assert again["formats"][1]["kl"] == result["recipe"]["kl"]
    assert (
        racktwin("model", folder, "--precision", recipe)["weight_bytes"] == result["recipe"]["weight_bytes"]
    )
    run = racktwin(
        "run", folder, "--precision", recipe, "--prompt", "One, two,", "--max-tokens", 2, "--workers", "tp3"
    )
    assert run["kv_cache_dtype"] == result["recipe"]["kv_cache_dtype"]


def fp8(values, scale=None):
    scale = scale or values.abs().max() / 448
    return (values / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * scale


class Fp8Cache(transformers.DynamicCache):
    def update(self, keys, values, *rest, **named):
        return super().update(fp8(keys, 1), fp8(values, 1), *rest, **named)


@pytest.mark.parametrize("name", ["fp8", "nvfp4"])
def test_precision_gives_the_divergence_of_fake_quantisation_in_pytorch(name):
    """One flipped rounding changes all that follow, so the two agree as statistics, not bit for bit."""
    folder, model, tokenizer = smol()
    text = Path(__file__).resolve().parents[2] / "LICENSE"
    ids = tokenizer(text.read_text(), return_tensors="pt").input_ids[:, :383]
    rounded = fp8 if name == "fp8" else lambda values: nvfp4(values.contiguous())[3]
    lowered = copy.deepcopy(model)
    with torch.no_grad():
        for module in lowered.model.layers.modules():
            if isinstance(module, torch.nn.Linear):
                module.weight.copy_(rounded(module.weight.detach()))
                module.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0].bfloat16().float()))
        p = model(ids).logits.log_softmax(-1)
        q = lowered(ids, cache=Fp8Cache()).logits.log_softmax(-1)
    expected = (p.exp() * (p - q)).sum(-1).mean().item()
    found = racktwin("precision", folder, "--text", text, "--max-tokens", 384, "--precision", name)[
        "formats"
    ][1]
    print(f"{name}: KL {found['kl']:.4f} against {expected:.4f}")
    assert found["kl"] == pytest.approx(expected, rel=0.2)
