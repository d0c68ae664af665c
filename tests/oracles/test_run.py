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
import torch
import transformers
from huggingface_hub import snapshot_download
from probe import BUILD
from safetensors.torch import load_file, save_file

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (
    "A rack of seventy-two processors draws as much power as a street of houses, and nearly all of it "
    "leaves as warm water. The pumps run day and night. When one of them stops, the others take up its "
    "share, and nobody who is asking the machine a question notices anything at all."
)

SIZES = {
    "vocab_size": 101,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
}
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 32}
LLAMA_3 = {**YARN, "rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 24,
    "kv_lora_rank": 16,
    "qk_nope_head_dim": 12,
    "qk_rope_head_dim": 8,
    "v_head_dim": 10,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 20,
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "n_group": 4,
    "topk_group": 2,
    "n_shared_experts": 2,
}
QWEN_EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 24, "head_dim": 32}
MODELS = {
    "llama": ("llama", {"rope_parameters": LLAMA_3, "attention_bias": True, "mlp_bias": True}),
    "llama-linear": (
        "llama",
        {"rope_parameters": {"rope_type": "linear", "rope_theta": 99.0, "factor": 3.0}},
    ),
    "qwen3": (
        "qwen3",
        {"head_dim": 24, "rope_parameters": YARN, "tie_word_embeddings": True, "rms_norm_eps": 0.01},
    ),
    "qwen3-window": ("qwen3", {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}),
    "mixtral": ("mixtral", {"num_local_experts": 5, "sliding_window": 7}),
    "qwen3-moe": ("qwen3_moe", {**QWEN_EXPERTS, "mlp_only_layers": [1]}),
    "qwen3-moe-fused": ("qwen3_moe", {**QWEN_EXPERTS, "norm_topk_prob": True}),
    "mixtral-fused": ("mixtral", {"num_local_experts": 4}),
    "deepseek": (
        "deepseek_v3",
        {**LATENT, "rope_parameters": {**YARN, "mscale": 1.0, "mscale_all_dim": 0.7}},
    ),
    "deepseek-fused": (
        "deepseek_v3",
        {
            **LATENT,
            "q_lora_rank": None,
            "rope_interleave": False,
            "attention_bias": True,
            "rms_norm_eps": 0.01,
        },
    ),
}
PROMPTS = [[(7 * at * at + 3) % 101 for at in range(21)], [5, 9]]


def racktwin(*arguments, status=0):
    command = [BUILD / "racktwin", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if status == 0 else done.stderr


def make_model(name, folder):
    family, settings = MODELS[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **{**SIZES, **settings})
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    # Fresh models have unit norms, zero biases and weights too small for attention or routing to matter.
    for key, tensor in model.state_dict().items():
        tensor.normal_(1 if "norm" in key else 0, 0.15)
    model.save_pretrained(folder, save_original_format=not name.endswith("fused"))
    return model


def run_ids(folder, *flags, status=0):
    prompts = [word for ids in PROMPTS for word in ("--prompt-ids", ",".join(map(str, ids)))]
    return racktwin(
        "run", folder, *prompts, "--max-tokens", 6, "--ignore-eos", "--logits", *flags, status=status
    )


def logit_error(model, result):
    """The largest difference from the model's logits for the same tokens, over their largest magnitude."""
    errors = []
    for prompt, output in zip(PROMPTS, result["outputs"], strict=True):
        with torch.no_grad():
            expected = model(torch.tensor([prompt + output["token_ids"][:-1]])).logits[0, len(prompt) - 1 :]
        errors.append(((torch.tensor(output["logits"]) - expected).abs().max() / expected.abs().max()).item())
    return max(errors)


@pytest.mark.parametrize("name", MODELS)
def test_tiny_models_match_transformers_on_any_layout(name, tmp_path):
    model = make_model(name, tmp_path)
    names = load_file(tmp_path / "model.safetensors")
    assert any(key.endswith("gate_up_proj") for key in names) == name.endswith("fused")
    layouts = ["tp1", "tp=4,dp=2,cp=3,pp=3"]
    if any("experts" in key for key in names):
        layouts += ["tp=2,dp=2,cp=2,ep=8", "tep4"]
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
    "family": (lambda folder: edit_config(folder, model_type="mistral"), "does not compute the family"),
    "activation": (lambda folder: edit_config(folder, hidden_act="gelu"), "hidden_act"),
    "rope": (lambda folder: edit_config(folder, rope_scaling={"rope_type": "longrope"}), "longrope"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_or_unknown_checkpoint_exits_2_and_names_the_cause(damage, tmp_path):
    make_model("mixtral", tmp_path)
    spoil, cause = DAMAGE[damage]
    spoil(tmp_path)
    assert cause in run_ids(tmp_path, status=2)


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
