"""SGLang's checks of its arguments, told that they run on a GB200."""

import importlib
import pkgutil
import sys
from pathlib import Path

import torch
from sglang.srt import arg_groups, server_args

ANSWERS = {
    "get_device_memory_capacity": 189_471,
    "get_device_sm": 100,
    "is_cuda": True,
    "is_sm100_supported": True,
    "is_blackwell_supported": True,
    "is_flashinfer_available": True,
}
PLATFORM = {"is_cuda": True, "is_sm100": True, "is_blackwell": True, "device_sm": 100, "has_flashinfer": True}


def prepare(version: str, checkpoint: Path) -> None:
    from sglang.srt.configs.model_config import ModelConfig
    from sglang.version import __version__

    assert __version__ == version
    for module in pkgutil.walk_packages(arg_groups.__path__, arg_groups.__name__ + "."):
        importlib.import_module(module.name)
    # Loading a model's configuration imports much, which every fork then has.
    ModelConfig(str(checkpoint), trust_remote_code=False)
    torch.cuda.get_device_capability = lambda *_: (10, 0)
    for name, module in list(sys.modules.items()):
        if name.startswith((server_args.__name__, arg_groups.__name__)):
            for function, answer in ANSWERS.items():
                if hasattr(module, function):
                    setattr(module, function, lambda *_, answer=answer: answer)


def check(arguments: list[str]) -> None:
    assert arguments[:3] == ["with_key.py", "-m", "sglang.launch_server"]
    arguments = [*arguments[3:], "--api-key=k", "--device", "cuda"]
    if hasattr(server_args.ServerArgs, "resolve_once"):
        from sglang.srt.runtime_context import override_platform

        with override_platform(**PLATFORM):
            parsed = server_args.prepare_server_args(arguments)
            parsed.resolve_once()
            parsed.check_server_args()
            resolved = parsed.resolved_dict()
    else:
        from sglang.srt.arg_groups.overrides import resolved_view

        parsed = server_args.prepare_server_args(arguments)
        parsed.check_server_args()
        names = ("mem_fraction_static", "enable_prefill_delayer", "disable_overlap_schedule")
        resolved = {name: getattr(resolved_view(parsed), name) for name in names}
    # It meets these two only once the weights are loaded.
    assert 0.5 < resolved["mem_fraction_static"] < 1
    assert not (resolved["enable_prefill_delayer"] and resolved["disable_overlap_schedule"])
