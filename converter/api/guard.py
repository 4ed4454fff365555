"""What every API call is wrapped in."""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from converter.errors import UnsupportedError

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def guarded(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Report a model that exhausts memory as an error, and pause the cycle collector.

    A model is many small objects that all stay alive, and scanning them again and again doubles the time.
    """

    @wraps(function)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return function(*args, **kwargs)
        except MemoryError:
            cause = "there is not enough memory for this model"
        except RecursionError:
            cause = "the model is nested too deeply"
        finally:
            if was_enabled:
                gc.enable()
        # Raised out here, where the failed call's memory has been given back.
        raise UnsupportedError.of("limit", cause)

    return call
