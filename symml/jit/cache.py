"""numba's disk cache, extended to damaged cache files and read-only installations."""

from collections.abc import Callable
from contextlib import suppress

from numba.core import config
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
lazy from numba.core.base import BaseContext
lazy from numba.core.compiler import CompileResult

from symml.progress import logger


class _ReadOnlyLocator(InTreeCacheLocator):
    """Locates the `__pycache__` beside the source, which numba rejects unless it is writable."""

    def ensure_cache_path(self) -> None:
        pass


class _ReadOnlyCacheImpl(CompileResultCacheImpl):
    _locator_classes = [_ReadOnlyLocator]


class _InstalledCache(FunctionCache):
    _impl_class = _ReadOnlyCacheImpl


class KernelCache:
    """The disk cache of one kernel. An unusable cache file causes a recompilation, not an error.

    Compiled code is saved where numba chooses. It is loaded from there or, unless
    `NUMBA_CACHE_DIR` is set, from the installation, which need not be writable.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self.writable_cache: FunctionCache | None = None
        with suppress(RuntimeError):  # numba found no writable directory
            self.writable_cache = FunctionCache(function)
        self.cache_path = self.writable_cache.cache_path if self.writable_cache else None

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        """Return the compiled code for `signature`, or None if no cache holds it."""
        compiled = _load_overload(self.writable_cache, signature, context)
        if compiled is None and not config.CACHE_DIR:  # type: ignore[attr-defined]
            compiled = _load_overload(_InstalledCache(self.function), signature, context)
        if compiled is None:
            _log_compilation(self.writable_cache is not None)
        return compiled

    def save_overload(self, signature: object, compiled: CompileResult) -> None:
        """Save the compiled code for `signature`, if a directory is writable."""
        if self.writable_cache is None:
            return
        try:
            self.writable_cache.save_overload(signature, compiled)
        except Exception:  # a full disk, or a damaged index that could not be replaced
            _log_compilation(is_saved=False)


def _load_overload(
    cache: FunctionCache | None, signature: object, context: BaseContext
) -> CompileResult | None:
    if cache is None:
        return None
    try:
        return cache.load_overload(signature, context)
    except Exception:  # unpickling a damaged file can fail in any way
        with suppress(OSError):
            cache.flush()
        return None


_logged_messages: set[str] = set()


def _log_compilation(is_saved: bool) -> None:
    """Log why compilation is needed, once per process."""
    if is_saved:
        message = "compiling for this machine, which happens once"
    else:
        message = (
            "compiling for this machine on every run, because the cache cannot be written; "
            "set NUMBA_CACHE_DIR to a writable directory"
        )
    if message not in _logged_messages:
        _logged_messages.add(message)
        logger.info(message)
