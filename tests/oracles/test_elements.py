import ml_dtypes
import numpy as np
import pytest
from formulas import E2M1, E4M3, E5M2, F32, cast, pack_nibbles
from probe import probe

DTYPES = {
    "e2m1": E2M1,
    "e4m3": E4M3,
    "e5m2": E5M2,
    "e8m0": ml_dtypes.float8_e8m0fnu,
    "bf16": ml_dtypes.bfloat16,
    "fp16": np.float16,
}
pytestmark = pytest.mark.filterwarnings("ignore:invalid value")


def inputs():
    """Every BF16 and FP16 value, the FP32 neighbours of each, and a million FP32 values at random."""
    codes = np.arange(1 << 16, dtype=np.uint16)
    exact = np.concatenate([codes.view(ml_dtypes.bfloat16).astype(F32), codes.view(np.float16).astype(F32)])
    bits = exact.view(np.uint32)
    scattered = np.random.default_rng(1).integers(0, 1 << 32, 1 << 20, dtype=np.uint32)
    ties = [bits + 0x8000, bits + 0x1000]
    return np.concatenate([bits, bits + 1, bits - 1, *ties, scattered]).view(F32)


def stored(codes):
    return pack_nibbles(codes) if codes.dtype == E2M1 else codes.view(np.uint8)


@pytest.mark.parametrize("name", DTYPES)
def test_casts_equal_ml_dtypes(name):
    values = np.nan_to_num(inputs(), posinf=np.inf, neginf=-np.inf)
    if name == "e8m0":
        values = np.maximum(values, F32(2.0**-127))
    ours = np.frombuffer(probe("encode", name, data=values.tobytes()), np.uint8)
    np.testing.assert_array_equal(ours, stored(cast(values, DTYPES[name])))


@pytest.mark.parametrize("name", sorted(set(DTYPES) - {"e2m1"}))
def test_nan_stays_nan(name):
    values = inputs()
    codes = probe("encode", name, data=values[np.isnan(values)].tobytes())
    assert np.isnan(np.frombuffer(codes, DTYPES[name]).astype(F32)).all()


@pytest.mark.parametrize("name", DTYPES)
def test_every_code_decodes_as_in_ml_dtypes(name):
    bits = ml_dtypes.finfo(DTYPES[name]).bits
    codes = np.arange(1 << bits, dtype=np.uint16 if bits == 16 else np.uint8).view(DTYPES[name])
    ours = np.frombuffer(probe("decode", name, data=stored(codes).tobytes()), F32)
    theirs = codes.astype(F32)
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[theirs == 0]))
