"""Writes racktwin/_commands.py, a typed function for each command, from the commands' schemas.

Usage: generate.py COMMANDS.json _commands.py, where `racktwin-describe json`  wrote the first.
"""

import json
import keyword
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WIDTH = 110
# By the name of the value in --help. Any other is text or a path, as is a quantity with its unit.
TYPES = {
    "N": "Count",
    "N[:N]": "Count",
    "SIZE[:SIZE]": "Count",
    "PORT": "Count",
    "X": "Real",
    "SHARE": "Real",
    "NATS": "Real",
    "GRAMS": "Real",
    "USD": "Real",
    "[SYSTEM=]USD": "Real",
    "1,2,3": "TokenIds",
}
PLURALS = {"Text": "Texts", "Real": "Reals", "Count": "Reals"}
# Counts that people write as 15e12, and rates.
FRACTIONAL = {"--tokens", "--output-tok-s-per-gpu"}
SERVERS = {"up"}
FOR_PEOPLE_ONLY = {"ui"}

HEADING = '''"""A function for each command. Made from the commands' schemas when the package is built."""

from ._ask import ask
from ._options import Count, Real, Reals, Text, Texts, TokenIds
from ._result import Result
from ._server import Server, serve

'''


@dataclass(frozen=True)
class Flag:
    name: str
    value: str
    help: str
    repeatable: bool = False
    required: bool = False

    @property
    def is_positional(self) -> bool:
        return not self.name.startswith("-")

    @property
    def keyword(self) -> str:
        name = self.name.lstrip("-").lower().replace("-", "_")
        return name + "_" if keyword.iskeyword(name) else name

    def parameter(self) -> str:
        if not self.value and not self.is_positional:
            return f"{self.keyword}: bool = False"
        kind = "Real" if self.name in FRACTIONAL else TYPES.get(self.value, "Text")
        kind = PLURALS.get(kind, kind) if self.repeatable else kind
        # Nothing is required here, since `config` may give it.
        return f"{self.keyword}: {kind} | None = None"


def wrapped(text: str, indent: int) -> list[str]:
    text = text.replace("\\", "\\\\").replace('"""', "'''")
    first, rest = " " * indent, " " * (indent + 4)
    return textwrap.wrap(text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def function(command: dict[str, Any]) -> str:
    name = command["name"]
    flags = [Flag(**flag) for flag in command["flags"] if flag["name"] != "--json"]
    positional = [flag for flag in flags if flag.is_positional]
    named = [flag for flag in flags if not flag.is_positional]
    parameters = [*(flag.parameter() for flag in positional), "*", *(flag.parameter() for flag in named)]
    repeatable = [flag.keyword for flag in flags if flag.repeatable]
    call, returns = ("serve", "Server") if name in SERVERS else ("ask", "Result")
    lines = [f"def {name.replace('-', '_')}(", *(f"    {each}," for each in parameters), f") -> {returns}:"]
    lines += [
        f'    """{command["summary"]}.',
        "",
        *wrapped(f"As in: {command['example']}", 4),
        "",
        "    Args:",
    ]
    for flag in positional + named:
        lines += wrapped(f"{flag.keyword}: {flag.help}.{' Required.' if flag.required else ''}", 8)
    several = f", {json.dumps(repeatable)}" if repeatable else ""
    return "\n".join([*lines, '    """', f'    return {call}("{name}", locals(){several})', ""])


def module(described: list[dict[str, Any]]) -> str:
    commands = [command for command in described if command["name"] not in FOR_PEOPLE_ONLY]
    names = "".join(f'    "{command["name"].replace("-", "_")}",\n' for command in commands)
    return "\n\n".join([f"{HEADING}__all__ = [\n{names}]\n", *map(function, commands)])


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(module(json.loads(Path(sys.argv[1]).read_text())))
