"""What pip installs, in clean environments outside the checkout."""

import os
import re
import sys
import zipfile

import pytest
from checkout import NATIVE, ROOT, output

PLAN = "plan deepseek-ai/DeepSeek-R1 --precision fastest --isl 8192 --osl 1024 --ttft 2s --tpot 20ms --json"
CALL = """import racktwin
load = dict(isl=8192, osl=1024, ttft="2s", tpot="20ms")
result = racktwin.plan("deepseek-ai/DeepSeek-R1", precision="fastest", **load)
print(result.json, end="")"""
OUTSIDE = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
BARE = {"PATH": "/nowhere"}
# What every Linux with a C++ program has.
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|z|gcc_s|stdc\+\+)\.so")


def wheel():
    (found,) = (ROOT / "build-wheel/dist").glob("*.whl")
    return found


@pytest.fixture(scope="module")
def native_plan():
    return output(NATIVE, *PLAN.split())


@pytest.fixture(scope="module", params=["wheel", "git"])
def environment(request, tmp_path_factory):
    """pip clones the last commit, so work that is not committed is missing from the second."""
    folder = tmp_path_factory.mktemp(request.param) / "an [odd] name"
    output(sys.executable, "-m", "venv", "--without-pip", folder)
    source = wheel() if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    output(*pip, "install", "--no-compile", source, cwd=folder, env=OUTSIDE)
    return folder


def test_the_command_gives_the_native_json(environment, native_plan):
    command = environment / "bin/racktwin"
    assert output(command, *PLAN.split(), cwd=environment, env=BARE) == native_plan


def test_python_gives_the_native_json(environment, native_plan):
    assert output(environment / "bin/python", "-c", CALL, cwd=environment, env=BARE) == native_plan


def test_it_loads_only_its_own_libraries_and_the_bare_systems(environment):
    (module,) = environment.glob("lib/*/site-packages/racktwin/_native*.so")
    loaded = dict(re.findall(r"(\S+) => (.*)", output("ldd", module, environment / "bin/racktwin")))
    assert "libracktwin.so" in loaded
    assert [
        name
        for name, path in loaded.items()
        if not path.startswith(str(environment)) and not SYSTEM.match(name)
    ] == []


def test_hf_is_installed_and_found_without_activating_the_environment(environment, tmp_path):
    client = environment / "bin/hf"
    assert "download" in output(client, "--help", env=OUTSIDE | {"HF_HUB_OFFLINE": "1"})
    client.write_text("#!/bin/sh\necho Error: the stand-in ran; exit 1\n")
    script = (
        "import racktwin\ntry: racktwin.model('no/such')\nexcept racktwin.InputError as error: print(error)"
    )
    settings = {"cwd": tmp_path, "env": BARE | {"HF_HUB_CACHE": str(tmp_path)}}
    assert "the stand-in ran" in output(environment / "bin/python", "-c", script, **settings)
    assert "the stand-in ran" in output(
        "/bin/sh", "-c", '"$0" model no/such 2>&1; :', client.with_name("racktwin"), **settings
    )


def test_the_command_asks_python_where_two_share_a_prefix(environment):
    other = environment / "lib/python3.1/site-packages/racktwin"
    other.mkdir(parents=True)
    (other / "libracktwin.so").touch()
    assert output(environment / "bin/racktwin", "--version", env=BARE) == output(NATIVE, "--version")


def test_the_wheel_holds_the_library_once_and_its_types():
    sizes = {each.filename: each.file_size for each in zipfile.ZipFile(wheel()).infolist()}
    assert {"racktwin/py.typed", "racktwin/_native.pyi"} <= set(sizes)
    assert [name for name, size in sizes.items() if size > sizes["racktwin/libracktwin.so"] / 4] == [
        "racktwin/libracktwin.so"
    ]
