import formulas
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from probe import probe
from torchao.float8.float8_utils import amax_to_scale, to_fp8_saturated
from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_dtype, to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale
from torchao.quantization.quant_primitives import MappingType, choose_qparams_affine, quantize_affine

MX = [
    ("mxfp4", [], torch.float4_e2m1fn_x2, formulas.E2M1),
    ("mxfp8", [], torch.float8_e4m3fn, formulas.E4M3),
    ("mxfp8", ["e5m2"], torch.float8_e5m2, formulas.E5M2),
]


@pytest.fixture(params=["gaussian", "bf16", "wide"])
def values(request):
    """BF16 values land on ties; `wide` has blocks of very different sizes, and zeros."""
    torch.manual_seed(1)
    matrix = torch.randn(512, 512)
    if request.param == "wide":
        matrix *= torch.exp2(torch.randint(-24, 8, (512, 16)).float()).repeat_interleave(32, dim=1)
        matrix[3, :64] = 0
    return matrix.bfloat16().float() if request.param == "bf16" else matrix


def raw(array):
    if isinstance(array, torch.Tensor):
        array = array.contiguous().view(torch.uint8).numpy()
    return array.view(np.uint8).ravel()


def check(values, name, options, elements, scales):
    """Compares the packed bytes, and returns the values after the round trip."""
    output = probe("quantize", name, values.shape[1], *options, data=values.numpy().tobytes())
    restored, ours, our_scales = np.split(
        np.frombuffer(output, np.uint8), np.cumsum([values.nbytes, raw(elements).size])
    )
    assert_array_equal(our_scales, raw(scales))
    assert_array_equal(ours, raw(elements))
    return restored.view(np.float32).reshape(values.shape)


def test_nvfp4_equals_torchao(values):
    scales, elements = nvfp4_quantize(values, 16, per_tensor_amax_to_scale(values.abs().max()))
    check(values, "nvfp4", ["torchao"], elements, scales)


def test_nvfp4_equals_transformer_engines_formula(values):
    elements, scales = formulas.nvfp4_transformer_engine(values.numpy())
    restored = check(values, "nvfp4", [], elements, scales)
    codes = np.stack([elements & 15, elements >> 4], axis=1).view(formulas.E2M1).astype(np.float32)
    factors = scales.astype(np.float32) * (values.abs().max() / 2688).numpy()
    assert_array_equal(restored.reshape(-1, 16), codes.reshape(-1, 16) * factors)


@pytest.mark.parametrize("rule", ["floor", "even", "ceil", "round_up"])
@pytest.mark.parametrize("kind", MX)
def test_mx_equals_torchao(values, kind, rule):
    name, options, dtype, _ = kind
    mode = ScaleCalculationMode.RCEIL if rule == "round_up" else ScaleCalculationMode[rule.upper()]
    scales, elements = to_mx(values, dtype, 32, mode)
    restored = check(values, name, [*options, rule], elements, scales)
    assert_array_equal(restored, to_dtype(elements, scales, dtype, 32, torch.float32))


@pytest.mark.parametrize("kind", MX)
def test_mx_round_up_equals_transformer_engines_formula(values, kind):
    name, options, _, dtype = kind
    elements, scales = formulas.mx_round_up(values.numpy(), dtype)
    packed = formulas.pack_nibbles(elements) if name == "mxfp4" else elements
    check(values, name, [*options, "round_up"], packed, scales)


@pytest.mark.parametrize("power_of_two", [False, True])
@pytest.mark.parametrize(
    ("name", "options", "block", "dtype"),
    [
        ("fp8", [], (512, 512), torch.float8_e4m3fn),
        ("fp8", ["e5m2"], (512, 512), torch.float8_e5m2),
        ("fp8_block", [], (128, 128), torch.float8_e4m3fn),
        ("fp8_block", ["activations"], (1, 128), torch.float8_e4m3fn),
    ],
)
def test_fp8_equals_torchao(values, name, options, block, dtype, power_of_two):
    blocks = values.reshape(512 // block[0], block[0], -1, block[1])
    scales = amax_to_scale(blocks.abs().amax(dim=(1, 3), keepdim=True), dtype, power_of_two)
    elements = to_fp8_saturated(blocks * scales, dtype)
    stored = 1 / scales if name == "fp8_block" else np.empty(0)
    restored = check(values, name, options + ["power_of_two"] * power_of_two, elements, stored)
    assert_array_equal(restored.reshape(blocks.shape), elements.float() * (1 / scales))


def test_int4_equals_torchao(values):
    scales, zeros = choose_qparams_affine(
        values, MappingType.SYMMETRIC, (1, 32), torch.int8, -8, 7, 2.0**-126, torch.bfloat16
    )
    elements = quantize_affine(values, (1, 32), scales.float(), zeros, torch.int8, -8, 7)
    restored = check(values, "int4", [], formulas.pack_nibbles((elements + 8).numpy()), scales)
    assert_array_equal(restored, elements * scales.float().repeat_interleave(32, dim=1))


def test_int8_equals_torchao(values):
    row = (1, values.shape[1])
    scales, zeros = choose_qparams_affine(
        values, MappingType.SYMMETRIC, row, torch.int8, -127, 127, 2.0**-126, torch.float32
    )
    elements = quantize_affine(values, row, scales, zeros, torch.int8, -127, 127)
    restored = check(values, "int8", [], elements, scales)
    assert_array_equal(restored, elements * scales.reshape(-1, 1))


@pytest.mark.parametrize(
    ("name", "dtype", "history", "margin"), [("e4m3", formulas.E4M3, 4, 0), ("e5m2", formulas.E5M2, 1, 2)]
)
def test_delayed_scaling_equals_transformer_engines_formula(name, dtype, history, margin):
    random = np.random.default_rng(1)
    steps = (random.normal(size=(60, 50)) * 10 ** random.uniform(-3, 3, (60, 1))).astype(np.float32)
    steps[20:30] = 0
    ours = np.frombuffer(probe("delayed", name, 50, history, margin, data=steps.tobytes()), np.float32)
    assert_array_equal(ours, formulas.delayed_scaling(steps, dtype, history, margin).ravel())
