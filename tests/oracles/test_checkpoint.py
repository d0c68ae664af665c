import json

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download, save_torch_state_dict
from probe import InputError, probe
from safetensors.torch import load_file, save_file
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

NAME = "mlp.weight"


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(1)


def check(path, expected, number_format, name=NAME, rtol=0):
    """Reads all rows, then the later ones. Returns the input amax."""
    rows = expected.float().reshape(-1, expected.shape[-1]).numpy()
    for first in (0, len(rows) * 2 // 3):
        line, values = probe("tensor", path, name, first).split(b"\n", 1)
        found_format, shape, input_amax = json.loads(line)
        assert (found_format, shape) == (number_format, list(expected.shape))
        np.testing.assert_allclose(np.frombuffer(values, np.float32), rows[first:].ravel(), rtol=rtol)
    return input_amax


def save(folder, **tensors):
    save_file({f"mlp.{name}": tensor for name, tensor in tensors.items()}, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("shape", [(7,), (33, 70), (3, 5, 18)])
def test_shards_of_plain_floats(tmp_path, shape):
    dtypes = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
    tensors = {name: torch.randn(shape).to(dtype) for name, dtype in dtypes.items()}
    save_torch_state_dict(tensors, tmp_path, max_shard_size=10)
    assert len(list(tmp_path.glob("*.safetensors"))) == 3
    for name, tensor in tensors.items():
        check(tmp_path, tensor, name, name)


def test_a_hub_checkpoint():
    path = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")
    name = "model.layers.29.mlp.down_proj.weight"
    check(path, load_file(path)[name], "bf16", name)


@pytest.mark.parametrize("scale_shape", [(), (1,), (40,), (40, 1)])
@pytest.mark.parametrize("scale_dtype", [torch.float32, torch.bfloat16])
def test_fp8_by_tensor_or_row(tmp_path, scale_shape, scale_dtype):
    weight, scale = torch.randn(40, 50).to(torch.float8_e4m3fn), torch.rand(scale_shape).to(scale_dtype)
    save(tmp_path, weight=weight, weight_scale=scale, input_scale=torch.tensor(0.5))
    assert check(tmp_path, weight.float() * scale.reshape(-1, 1), "fp8") == 224


@pytest.mark.parametrize("shape", [(256, 384), (192, 300), (100, 129), (3, 192, 256)])
@pytest.mark.parametrize("key", ["weight_scale_inv", "weight_scale"])
def test_fp8_by_block(tmp_path, shape, key):
    weight = torch.randn(shape).to(torch.float8_e4m3fn)
    scale = torch.rand(*shape[:-2], -(-shape[-2] // 128), -(-shape[-1] // 128))
    spread = scale.repeat_interleave(128, -1).repeat_interleave(128, -2)[..., : shape[-2], : shape[-1]]
    check(save(tmp_path, weight=weight, **{key: scale}), weight.float() * spread, "fp8_block")


@pytest.mark.parametrize("writer", ["modelopt", "compressed-tensors"])
def test_nvfp4(tmp_path, writer):
    weight = torch.randn(24, 80)
    scale = per_tensor_amax_to_scale(weight.abs().max())
    packed = NVFP4Tensor.to_nvfp4(weight, per_tensor_scale=scale)
    if writer == "modelopt":
        parts = {"weight": packed.qdata, "weight_scale_2": scale, "input_scale": torch.tensor(0.25)}
    else:
        parts = {
            "weight_packed": packed.qdata,
            "weight_global_scale": 1 / scale.reshape(1),
            "input_global_scale": torch.tensor([4.0]),
        }
    save(tmp_path, weight_scale=packed.scale, **parts)
    assert check(tmp_path, packed.dequantize(torch.float32), "nvfp4", rtol=3e-7) == 672


@pytest.mark.parametrize(
    ("number_format", "key", "dtype"),
    [("mxfp4", "weight_packed", torch.float4_e2m1fn_x2), ("mxfp8", "weight", torch.float8_e4m3fn)],
)
def test_mx(tmp_path, number_format, key, dtype):
    scale, elements = to_mx(torch.randn(24, 96), dtype, 32)
    save(tmp_path, weight_scale=scale.view(torch.uint8), **{key: elements})
    check(tmp_path, to_dtype(elements, scale, dtype, 32, torch.float32), number_format)


def test_gpt_oss_experts(tmp_path):
    blocks = torch.randint(0, 256, (4, 6, 3, 16), dtype=torch.uint8)
    scales = torch.randint(120, 130, (4, 6, 3), dtype=torch.uint8)
    save(tmp_path, down_proj_blocks=blocks, down_proj_scales=scales)
    check(tmp_path, convert_moe_packed_tensors(blocks, scales).transpose(1, 2), "mxfp4", "mlp.down_proj")


def test_a_nan_scale_names_the_tensor(tmp_path):
    scale, elements = to_mx(torch.randn(4, 64), torch.float8_e4m3fn, 32)
    scale.view(torch.uint8)[2, 1] = 255
    with pytest.raises(InputError, match=f"{NAME}.*NaN"):
        probe("tensor", save(tmp_path, weight=elements, weight_scale=scale), NAME, 0)
