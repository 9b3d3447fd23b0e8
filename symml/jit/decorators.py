"""The decorators that mark kernels. numba is loaded when the first compiled kernel is defined."""

from collections.abc import Callable
from functools import partial
from typing import Protocol, TypedDict, Unpack, overload

from symml.jit.interpreter import interpret_kernel, is_in_interpreted_module
lazy from symml.jit.compiler import IS_JIT_DISABLED, compile_kernel, compile_subkernel


class KernelOptions(TypedDict, total=False):
    """The options of `numba.njit` that kernels set."""

    fastmath: set[str]
    inline: str
    _nrt: bool


class KernelDecorator(Protocol):
    """A decorator that keeps the signature of its function."""

    def __call__[**P, R](self, function: Callable[P, R], /) -> Callable[P, R]: ...


@overload
def kernel[**P, R](function: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def kernel(**options: Unpack[KernelOptions]) -> KernelDecorator: ...
def kernel(
    function: Callable[..., object] | None = None, /, **options: Unpack[KernelOptions]
) -> object:
    """Compile `function` on its first call and cache it on disk: `@kernel`, `@kernel(_nrt=False)`.

    Kernels release the GIL and follow numpy's error model. The cache is invalidated only by changes
    to a kernel's own file, so a kernel must call only kernels in that file.
    """
    if function is None:
        return partial(kernel, **options)
    if _is_interpreted(function):
        return interpret_kernel(function)
    return compile_kernel(function, **options)


def subkernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` for calls from kernels only. It must not allocate memory.

    Without a Python entry point or reference counts, it compiles in about half the time. Each
    caller compiles it again, so call chains should be short.
    """
    return function if _is_interpreted(function) else compile_subkernel(function)


def _is_interpreted(function: Callable[..., object]) -> bool:
    # Reading IS_JIT_DISABLED loads numba, so it comes second.
    return is_in_interpreted_module(function) or IS_JIT_DISABLED
