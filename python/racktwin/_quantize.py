"""NumPy arrays in the GPU's narrow formats, bit for bit. NumPy is imported late, since it is slow to load."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from . import _native
from ._errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class Quantized:
    """value = element * block scale * tensor_scale"""

    format: str
    activations: bool
    shape: tuple[int, ...]
    elements: NDArray[np.uint8]
    """A row of bytes for each row of values. Of two 4-bit elements, the first is the low nibble."""
    scales: NDArray[np.uint8]
    """The bytes of the block scales, row by row, in the format's own scale type."""
    tensor_scale: float

    def dequantize(self) -> NDArray[np.float32]:
        import numpy as np

        values = np.empty(self.shape, np.float32)
        how = _native.Quantization(self.format, self.activations, None)
        with refusing_bad_input():
            _native.dequantize(self.elements, self.scales, self.tensor_scale, how, rows_of(values))
        return values


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def rows_of(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return (
        values.reshape(-1, values.shape[-1]) if values.ndim > 0 and values.size > 0 else values.reshape(1, -1)
    )


def quantize(
    values: ArrayLike, format: str, *, activations: bool = False, tensor_amax: float | None = None
) -> Quantized:
    """Casts to FP32, and from there to `format`. Blocks run along the last axis.

    Args:
        format: nvfp4, mxfp4, mxfp8, fp8, fp8_block, int4, int8, bf16 or fp16.
        activations: For fp8_block: scale by 1x128, where weights have 128x128.
        tensor_amax: For fp8 and nvfp4: the whole tensor's largest magnitude, where this is a shard of it.
    """
    import numpy as np

    with refusing_bad_input():
        array = np.asarray(values, np.float32, order="C")
        rows = rows_of(array)
        elements, scales, scale = _native.quantize(
            rows, _native.Quantization(format, activations, tensor_amax)
        )
    codes = np.frombuffer(elements, np.uint8).reshape(len(rows), -1)
    return Quantized(format, activations, array.shape, codes, np.frombuffer(scales, np.uint8), scale)


def round_trip(
    values: ArrayLike, format: str, *, activations: bool = False, tensor_amax: float | None = None
) -> NDArray[np.float32]:
    """A new array of what `quantize(...).dequantize()` gives, without holding the codes."""
    import numpy as np

    with refusing_bad_input():
        array = np.array(values, np.float32, order="C")
        _native.round_trip(rows_of(array), _native.Quantization(format, activations, tensor_amax))
    return array
