"""An exception for each exit status."""

from ._result import Result


class Error(Exception):
    """The base of racktwin's exceptions. `status` is the command line's exit status."""

    status: int = 1


class InternalError(Error, RuntimeError):
    """A bug in racktwin."""


class InputError(Error, ValueError):
    """Bad input. The message names the flag, or the file and line, and the mend."""

    status = 2


class Infeasible(Error):
    """A fair question whose answer is no. `result` holds what was found, such as the nearest plan."""

    status = 3
    result: Result


def error_of(result: Result) -> Error:
    if result.status == Infeasible.status:
        refusal = Infeasible(result.error)
        refusal.result = result
        return refusal
    return InputError(result.error) if result.status == InputError.status else InternalError(result.error)
