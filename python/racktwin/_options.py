"""Python's values as the command line's words."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Number
from typing import Any

from ._errors import InputError

Text = str | os.PathLike[str]
Count = int | str
Real = float | str
Texts = Text | Sequence[Text]
Reals = Real | Sequence[Real]
TokenIds = str | Sequence[int] | Sequence[Sequence[int]]


def given_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Without the defaults, and with each collection as a list of its own."""
    given = {name: value for name, value in arguments.items() if value is not None and value is not False}
    return {name: list(value) if is_several(value) else value for name, value in given.items()}


def is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def word(name: str, value: object) -> bytes:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsencode(value)
    if isinstance(value, Number):
        return str(value).lower().encode()
    raise InputError(f"{name} takes text, a number or a path, not {type(value).__name__}")


def words(options: Mapping[str, Any], repeatable: Collection[str]) -> list[tuple[str, bytes]]:
    """A flag's name and one value, for each value."""
    found = []
    for name, value in options.items():
        values = value if isinstance(value, list) else [value]
        if name == "prompt_ids":
            prompts = [values] if isinstance(next(iter(values), 0), Integral) else values
            values = [",".join(map(str, ids)) if is_several(ids) else ids for ids in prompts]
        elif isinstance(value, list) and name not in repeatable:
            raise InputError(
                f'{name} takes one value; write a range as "LOW:HIGH", and sweep with a Request each'
            )
        # `from_` is --from.
        found += [(name.rstrip("_"), word(name, each)) for each in values]
    return found
