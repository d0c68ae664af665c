import pickle

import numpy as np
import pytest

import racktwin

FORMATS = ["nvfp4", "mxfp4", "mxfp8", "fp8", "fp8_block", "int4", "bf16", "fp16"]


def test_mxfp4_has_the_codes_of_the_specification():
    # E2M1 holds 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and ties go to the even code. E8M0's 129 is 4.
    packed = racktwin.quantize(4 * np.array([6, -0.5, 2.5, 1.25]), "mxfp4")
    assert packed.elements.tolist() == [[0x97, 0x24]]
    assert packed.scales.tolist() == [129]
    assert packed.dequantize().tolist() == [24, -2, 8, 4]


def test_fp16_is_numpys():
    values = np.random.default_rng(1).normal(size=(5, 33)).astype(np.float32)
    assert np.array_equal(
        racktwin.quantize(values, "fp16").elements.view(np.float16), values.astype(np.float16)
    )


def test_fp8_saturates_at_the_given_largest_magnitude():
    assert racktwin.round_trip([1000, 17, -448], "fp8", tensor_amax=448).tolist() == [448, 16, -448]


def test_activations_have_a_scale_for_each_row():
    values = np.ones((128, 128))
    assert racktwin.quantize(values, "fp8_block").scales.nbytes == 4
    assert racktwin.quantize(values, "fp8_block", activations=True).scales.nbytes == 4 * 128


@pytest.mark.parametrize("format", FORMATS)
def test_any_layout_gives_the_same_values_and_is_left_alone(format):
    values = np.random.default_rng(2).normal(size=(70, 3, 2)).astype(np.float32).T
    before = values.copy()
    expected = racktwin.round_trip(before, format)
    assert np.array_equal(
        pickle.loads(pickle.dumps(racktwin.quantize(values, format))).dequantize(), expected
    )
    assert np.array_equal(values, before)
    assert 0 < np.linalg.norm(expected - values) < 0.2 * np.linalg.norm(values)


@pytest.mark.parametrize(
    ("values", "format", "message"), [([1], "fp5", "fp5"), ([np.nan], "nvfp4", "NaN"), ([], "fp8", "empty")]
)
def test_bad_input_is_refused(values, format, message):
    for function in (racktwin.quantize, racktwin.round_trip):
        with pytest.raises(racktwin.InputError, match=message):
            function(values, format)
