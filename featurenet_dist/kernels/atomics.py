"""Counters that threads share inside a kernel, where Python's locks cannot be reached."""

from typing import Any

from numba import types

from featurenet_dist.kernels.jit import intrinsic
from featurenet_dist.kernels.simd import element_pointer


@intrinsic
def read(typer: Any, counters: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(element_pointer(context, builder, signature, args), "acquire", 8)

    return types.int64(counters, index), emit


@intrinsic
def increment(typer: Any, counters: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        one = context.get_constant(types.int64, 1)
        builder.atomic_rmw("add", element_pointer(context, builder, signature, args), one, "acq_rel")

    return types.void(counters, index), emit


@intrinsic
def claim(typer: Any, counters: Any, index: Any, expected: Any) -> Any:
    """Add one if the counter still holds `expected`, and say whether it did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        following = builder.add(args[2], context.get_constant(types.int64, 1))
        pointer = element_pointer(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(pointer, args[2], following, "acq_rel", "acquire"), 1)

    return types.boolean(counters, index, types.int64), emit
