"""What users can depend on today, and the record of what they could before. Run it to add to the record.

Each kind of fact maps a name to its traits. The product is compatible while every recorded name still has all
of its recorded traits, so additions pass.
"""

import importlib.util
import inspect
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from http.client import HTTPConnection
from pathlib import Path
from types import ModuleType
from unittest import mock

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "support"))

from checkout import BUILD, NATIVE, ROOT, attempt, output  # noqa: E402
from tiny_checkpoint import write_checkpoint  # noqa: E402

JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", list: "list", dict: "object"}
# Never recorded, and it stands in for any type: a key is null while it has no value.
NULL = "null"
# The keys that serving results share are recorded once, under this name. It is a trait of each such result.
SERVING = "serving"
# Objects whose keys come and go with the figures, or with the clock.
KEYED_BY_DATA = (".changes", ".by.*", ".errors", ".recent.*")


def flags():
    facts = {}
    for command in json.loads(output(BUILD / "racktwin-describe", "json")):
        arguments = [flag["name"] for flag in command["flags"] if not flag["name"].startswith("-")]
        facts[command["name"]] = {"command"}
        for flag in command["flags"]:
            name = flag["name"]
            kind = f"argument-{arguments.index(name) + 1}" if name in arguments else None
            traits = {kind or ("value" if flag["value"] else "switch")}
            traits |= {"repeatable"} if flag["repeatable"] else set()
            facts[f"{command['name']} {name}"] = traits | (set() if flag["required"] else {"optional"})
        if not any(flag["required"] and flag["name"].startswith("-") for flag in command["flags"]):
            facts[command["name"]].add("needs-no-flag")
    return facts


@cache
def serving_keys():
    return {name.split(".")[1].rstrip("[]") for name in recorded("json") if name.startswith(f"{SERVING}.")}


def add_keys(facts, path, value):
    facts.setdefault(path, set()).add(JSON_TYPES.get(type(value), NULL))
    if isinstance(value, list):
        for each in value:
            if isinstance(each, dict):
                add_keys(facts, f"{path}[]", each)
    elif isinstance(value, dict) and not any(Path(path).match(f"*{each}") for each in KEYED_BY_DATA):
        is_serving = serving_keys() <= value.keys()
        facts[path] |= {SERVING} if is_serving else set()
        for key, each in value.items():
            add_keys(facts, f"{SERVING if is_serving and key in serving_keys() else path}.{key}", each)


def json_keys():
    facts = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(HERE / "kept", Path(scratch) / "kept")
        write_checkpoint(folder / "tiny")
        for name, question in lines_of(HERE / "questions.txt"):
            done = attempt(NATIVE, *shlex.split(question), "--json", cwd=folder)
            assert done.returncode in (0, 3) and done.stdout, f"racktwin {question}: {done.stderr}"
            add_keys(facts, name, json.loads(done.stdout))
    return facts


@contextmanager
def server(question):
    with subprocess.Popen(
        [NATIVE, *question.split(), "--port=0", "--json"], stdout=subprocess.PIPE
    ) as process:
        try:
            yield json.loads(process.stdout.readline())["url"].removeprefix("http://")
        finally:
            process.kill()


def fetch(address, method, path, body=None):
    with closing(HTTPConnection(address, timeout=120)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read().decode()


def routes():
    """The keys of each answer and the names of the metrics. Redfish is followed through its links."""
    facts = {}
    with server("up qwen3-8b --workers 2xtp4 --speedup 100") as address:
        requests = [(name, *request.split(maxsplit=2)) for name, request in lines_of(HERE / "requests.txt")]
        for name, *request in requests:
            status, text = fetch(address, *request)
            facts[name] = {f"status-{status}"}
            if text.startswith("{"):
                add_keys(facts, name, json.loads(text))
            for metric, kind in re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE):
                facts[f"{name} {metric}"] = {kind}
            for link in re.findall(r'"@odata.id": ?"([^"]+)"', text):
                of_its_kind = re.sub(r"/\d+", "/N", link)
                if all(of_its_kind != each[0] for each in requests):
                    requests.append((of_its_kind, "GET", link))
    return facts


def package_source():
    """The package in python/, without its compiled module, so that recording needs no wheel."""
    spec = importlib.util.spec_from_file_location("source", ROOT / "python/racktwin/__init__.py")
    sys.modules["source"] = package = importlib.util.module_from_spec(spec)
    sys.modules["source._native"] = mock.Mock()
    commands = sys.modules["source._commands"] = ModuleType("source._commands")
    commands.__package__ = "source"
    generate = runpy.run_path(ROOT / "python/generate.py")["module"]
    exec(generate(json.loads(output(BUILD / "racktwin-describe", "json"))), vars(commands))
    spec.loader.exec_module(package)
    return package


def add_function(facts, name, function):
    facts[name] = {"function"}
    for position, each in enumerate(inspect.signature(function).parameters.values(), 1):
        traits = {"keyword"} if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD) else set()
        traits |= {f"position-{position}"} if each.kind <= each.POSITIONAL_OR_KEYWORD else set()
        traits |= {"optional"} if each.default is not each.empty else set()
        facts[f"{name}({each.name})"] = traits


def python_api():
    facts = {}
    package = package_source()
    for name in (name for name in dir(package) if not name.startswith("_") or name == "__version__"):
        value = getattr(package, name)
        facts[name] = set()
        if inspect.isfunction(value):
            add_function(facts, name, value)
        elif inspect.isclass(value):
            facts[name] = {f"is-{base.__name__}" for base in value.__mro__[1:-1]}
            members = dict.fromkeys(inspect.get_annotations(value)) | vars(value)
            for member, each in members.items():
                if member.startswith("_") and member not in ("_repr_html_", "__enter__"):
                    continue
                facts[f"{name}.{member}"] = set()
                if inspect.isfunction(each):
                    add_function(facts, f"{name}.{member}", each)
    return facts


KINDS = {"flags": flags, "json": json_keys, "routes": routes, "python": python_api}


def lines_of(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return [re.split(r":(?: |$)", line, maxsplit=1) for line in lines if line and not line.startswith("#")]


def recorded(kind):
    facts = {}
    for name, traits in lines_of(HERE / "record" / f"{kind}.txt"):
        facts.setdefault(name, set()).update(traits.split())
    return facts


def losses(record, today):
    gone = [f"{name} is gone" for name in record if name not in today]
    lacking = {
        name: traits - today[name] for name, traits in record.items() if today.get(name, {NULL}) != {NULL}
    }
    return gone + [f"{name} is no longer {', '.join(sorted(lost))}" for name, lost in lacking.items() if lost]


def main():
    lost = []
    for kind, observe in KINDS.items():
        record, today = recorded(kind), observe()
        lost += losses(record, today)
        both = {name: record.get(name, set()) | today.get(name, set()) for name in record | today}
        text = "".join(" ".join([f"{name}:", *sorted(both[name] - {NULL})]) + "\n" for name in sorted(both))
        (HERE / "record" / f"{kind}.txt").write_text(text)
        print(f"{kind}: {len(both) - len(record)} added, {len(both)} recorded")
    asked = {question.split()[0] for _, question in lines_of(HERE / "questions.txt")}
    for command in sorted({name.split()[0] for name in recorded("flags")} - asked - {"up", "ui"}):
        print(
            f"{command} has no line in tests/compatibility/questions.txt, so its JSON keys are not recorded"
        )
    sys.exit("\n".join(lost) or None)


if __name__ == "__main__":
    main()
