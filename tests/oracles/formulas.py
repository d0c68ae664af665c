"""Transformer Engine's formulas in NumPy float32 and ml_dtypes; its own references need CUDA."""

import ml_dtypes
import numpy as np

F32 = np.float32
HUGE = np.finfo(F32).max
E2M1, E4M3, E5M2 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def largest(dtype: type) -> np.float32:
    return F32(ml_dtypes.finfo(dtype).max)


def cast(values: np.ndarray, dtype: type) -> np.ndarray:
    return np.clip(values, -largest(dtype), largest(dtype)).astype(dtype)


def pack_nibbles(codes: np.ndarray) -> np.ndarray:
    flat = codes.view(np.uint8).ravel()
    return flat[0::2] | flat[1::2] << 4


def nvfp4_transformer_engine(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The packed elements and the block scales."""
    blocks = values.reshape(-1, 16)
    maxima = np.abs(blocks).max(axis=1, keepdims=True)
    encode_scale = F32(2688) / maxima.max()
    scales = cast(maxima * (encode_scale * (F32(1) / F32(6))), E4M3)
    with np.errstate(divide="ignore", over="ignore"):
        multipliers = np.minimum(F32(1) / (scales.astype(F32) * (F32(1) / encode_scale)), HUGE)
        return pack_nibbles(cast(blocks * multipliers, E2M1)), scales


def mx_round_up(values: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """The elements and the scale bytes, for the exponent ceil(log2(amax * (1 / largest)))."""
    blocks = values.reshape(-1, 32)
    ratios = np.abs(blocks).max(axis=1, keepdims=True) * (F32(1) / largest(dtype))
    exponents = np.ceil(np.log2(np.maximum(ratios.astype(np.float64), 2.0**-127))).astype(int)
    return cast(np.ldexp(blocks, -exponents), dtype), (exponents + 127).astype(np.uint8)


def delayed_scaling(steps: np.ndarray, dtype: type, history: int, margin: int) -> np.ndarray:
    """Each row after its round trip."""
    scale, results = F32(1), []
    for index, step in enumerate(steps):
        results.append(cast(step * scale, dtype).astype(F32) * (F32(1) / scale))
        if most := np.abs(steps[max(0, index + 1 - history) : index + 1]).max():
            scale = largest(dtype) / most / F32(2**margin)
    return np.stack(results)
