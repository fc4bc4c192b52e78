"""The numba defaults of every kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba import extending
from numba.core import event

from featurenet_dist.kernels.cache import KernelCache
from featurenet_dist.progress import PROGRESS, log


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile on first use, cache on disk and release the GIL, so that our own threads can share the work.

    There is no `fastmath` by default: it reorders sums and drops NaN checks.
    """
    if function is None:
        return lambda function: kernel(function, **options)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}  # no C caller
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # a read-only install with no writable home has nowhere to cache
        dispatcher._cache = KernelCache(function)
    return dispatcher


def intrinsic(define: Callable[..., Any]) -> Any:
    """numba's `intrinsic`, whose own annotation would have callers pass the typing context."""
    return extending.intrinsic(define)


class _CompileNotice(event.Listener):
    """Explains the pause of a first run. numba sends no event for a kernel that it finds in the cache."""

    told = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""  # others' generated functions have none
        if not self.told and module.startswith("featurenet_dist."):
            self.told = True
            notice = "Compiling kernels for this machine. Each is compiled once, and later runs reuse it."
            log.warning(notice, extra=PROGRESS)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
