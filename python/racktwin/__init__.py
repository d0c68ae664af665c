"""NVIDIA's GB200 NVL72 rack as software.

Each command is a function, and each flag a keyword:

    result = racktwin.estimate("llama-3.1-70b", workers="tp4", isl=1024, osl=1024, concurrency=64)
    result["tpot_ms"]["mean"]
"""

import typing as _typing

from . import _native
from ._commands import *  # noqa: F403
from ._errors import Error as Error
from ._errors import Infeasible as Infeasible
from ._errors import InputError as InputError
from ._errors import InternalError as InternalError
from ._quantize import Quantized as Quantized
from ._quantize import quantize as quantize
from ._quantize import round_trip as round_trip
from ._request import Request as Request
from ._result import Result as Result
from ._result import to_pandas as to_pandas
from ._server import Server as Server

__version__: str = _native.version()

if not _typing.TYPE_CHECKING:
    # `from racktwin import *` must not replace the built-in list.
    __all__ = [name for name in dir() if not name.startswith("_") and name != "list"]
