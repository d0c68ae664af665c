"""vLLM's checks of its arguments, on a platform that says it is a GB200."""

from pathlib import Path

import vllm.platforms
from vllm.platforms.interface import DeviceCapability, Platform, PlatformEnum


class Gb200(Platform):
    _enum = PlatformEnum.OOT
    device_name = device_type = "cuda"

    @classmethod
    def device_count(cls) -> int:
        return 4

    @classmethod
    def get_device_name(cls, device_id: int = 0) -> str:
        return "NVIDIA GB200"

    @classmethod
    def get_device_total_memory(cls, device_id: int = 0) -> int:
        return 189_471 << 20

    @classmethod
    def get_device_capability(cls, device_id: int = 0) -> DeviceCapability:
        return DeviceCapability(10, 0)

    def is_cuda_alike(self) -> bool:
        return True

    def supports_eplb(self) -> bool:
        return True

    def is_cumem_allocator_available(self) -> bool:
        return True


vllm.platforms._current_platform = Gb200()
parser = None


def prepare(version: str, checkpoint: Path) -> None:
    from vllm.config.compilation import PassConfig
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    global parser
    assert vllm.__version__ == version
    # The table of sizes lies in a module that needs the compiled kernels.
    PassConfig.default_fi_allreduce_fusion_max_size_mb = staticmethod(dict)
    parser = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser())
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    # A first configuration imports much, which every fork then has.
    check(["serve", str(checkpoint)])


def check(arguments: list[str]) -> None:
    from vllm.engine.arg_utils import AsyncEngineArgs

    assert arguments[0] == "serve"
    parsed = parser.parse_args(["--model", *arguments[1:], "--skip-tokenizer-init"])
    AsyncEngineArgs.from_cli_args(parsed).create_engine_config()
