"""Running kernels as Python: under `NUMBA_DISABLE_JIT=1`, and for jobs too small to load numba.

For a small job, `load_kernels` executes a second copy of the kernel module under a name that ends
in `INTERPRETED_SUFFIX`, and the decorators leave the functions of such a module uncompiled. The
steps that each module has interpreted are counted for the whole process, so that a long series of
small jobs switches to compiled code once it has cost as much time as loading numba.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from types import ModuleType

import numpy as np

MAX_INTERPRETED_STEPS = 100_000  # per module; about the time that loading numba takes
INTERPRETED_SUFFIX = "__interpreted"
_interpreted_step_counts: Counter[str] = Counter()
_allows_inexact_interpretation = ContextVar("allows_inexact_interpretation", default=False)


def interpret_kernel[R](function: Callable[..., R]) -> Callable[..., R]:
    """Wrap `function` so that it runs as Python with the semantics of compiled code.

    Record fields are attributes, and overflow and division by zero raise no warning.
    """

    @wraps(function)
    def run_kernel(*arguments: object) -> R:
        with np.errstate(all="ignore"):
            return function(*map(_expose_fields, arguments))

    return run_kernel


def _expose_fields(argument: object) -> object:
    if isinstance(argument, np.ndarray) and argument.dtype.names:
        return argument.view(np.recarray)
    return argument


def is_in_interpreted_module(function: Callable[..., object]) -> bool:
    """Return whether `function` is defined in an interpreted copy of a kernel module."""
    return function.__module__.endswith(INTERPRETED_SUFFIX)


@contextmanager
def allow_inexact_interpretation() -> Iterator[None]:
    """Allow interpreted kernels that may differ in the last digit, as for an interactive query."""
    with _allows_inexact_interpretation.set(True):
        yield


def load_kernels(module_name: str, step_count: int, is_exact: bool = False) -> ModuleType:
    """Return a kernel module, interpreted until the `step_count`s exceed `MAX_INTERPRETED_STEPS`.

    Interpretation requires `is_exact`, which states that the results are bit-identical to compiled
    ones, or an active `allow_inexact_interpretation` context.
    """
    may_interpret = is_exact or _allows_inexact_interpretation.get()
    if may_interpret and _interpreted_step_counts[module_name] <= MAX_INTERPRETED_STEPS:
        _interpreted_step_counts[module_name] += step_count
        if _interpreted_step_counts[module_name] <= MAX_INTERPRETED_STEPS:
            return _load_interpreted_module(module_name)
    return _load_compiled_module(module_name)


_load_compiled_module = cache(import_module)


@cache
def _load_interpreted_module(name: str) -> ModuleType:
    original_spec = find_spec(name)
    spec = original_spec and spec_from_file_location(
        name + INTERPRETED_SUFFIX, original_spec.origin
    )
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"no kernel module named {name!r}", name=name)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
