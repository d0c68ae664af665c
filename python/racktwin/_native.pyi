from enum import Enum

import numpy as np
from numpy.typing import NDArray

class Quantization:
    def __init__(self, format: str, activations: bool, tensor_amax: float | None, /) -> None: ...

class Signals(Enum):
    none = 0
    handled = 1
    ctrl_c_raises = 2

def version() -> str: ...
def ask(
    command: str, names: list[str], values: list[bytes], signals: Signals, /
) -> tuple[int, bytes, bytes, list[bytes], bytes]: ...
def run_command_line(arguments: list[bytes], /) -> int: ...
def quantize(values: NDArray[np.float32], how: Quantization, /) -> tuple[bytes, bytes, float]: ...
def dequantize(
    elements: NDArray[np.uint8],
    scales: NDArray[np.uint8],
    tensor_scale: float,
    how: Quantization,
    values: NDArray[np.float32],
    /,
) -> None: ...
def round_trip(values: NDArray[np.float32], how: Quantization, /) -> None: ...
