"""A question that can be kept, varied, and sent to another process."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

from ._errors import Infeasible
from ._options import given_options
from ._result import Result

Arguments = ParamSpec("Arguments")


class Request:
    """A call that is yet to be made: `Request(racktwin.estimate, "qwen3-32b", workers="tp2", ...)`.

    It pickles. A file that it names is read where and when it runs.
    """

    def __init__(
        self, command: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> None:
        if not callable(command):
            raise TypeError(f"give the command's function, such as racktwin.estimate, not {command!r}")
        self.command: Callable[..., Result] = command
        self.options: dict[str, Any] = given_options(
            inspect.signature(command).bind(*args, **kwargs).arguments
        )

    def replace(self, **changes: Any) -> Request:
        """A copy with other arguments. None takes one away."""
        return Request(self.command, **(self.options | changes))

    def run(self, *, check: bool = True) -> Result:
        """With `check=False`, an answer of no is a result with `status` 3. Bad input raises either way."""
        try:
            return self.command(**self.options)
        except Infeasible as refusal:
            if check:
                raise
            return refusal.result

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and (self.command, self.options) == (other.command, other.options)

    def __hash__(self) -> int:
        values = (
            (name, tuple(map(str, v)) if isinstance(v, list) else v) for name, v in self.options.items()
        )
        return hash((self.command, frozenset(values)))

    def __repr__(self) -> str:
        arguments = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"racktwin.Request(racktwin.{self.command.__name__}{arguments})"
