"""The inner loop of stochastic descent for Numba: a plain loop around the generated derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from numeric.inputs import Array
from numeric.kernels.row import unchecked_gradient

numba.extending.register_jitable(unchecked_gradient)
_PREFETCH_DISTANCE = 8  # rows


def _emit_prefetch_instruction(typing_context: Any, address: Any) -> Any:
    """Prefetch `address`. The hardware prefetcher cannot predict shuffled rows."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32, pointer = ir.IntType(32), cgutils.voidptr_t
        function_type = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
        builder.call(
            function, [builder.inttoptr(arguments[0], pointer), int32(0), int32(3), int32(1)]
        )

    return numba.void(numba.uintp), generate_code


_prefetch: Any = numba.extending.intrinsic(_emit_prefetch_instruction)


def _compile_loop(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function` on its first call, with Numba's disk cache where that is usable."""
    # Reassociation lets the dot product vectorise; NaN and infinity keep their meaning.
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    uncached = numba.njit(nogil=True, **options)(function)
    try:
        cached = numba.njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # no cache directory is writable
        return uncached

    def run_loop(*arguments: Any) -> None:
        try:
            cached(*arguments)
        except OSError:  # from reading or writing the cache, before any argument is modified
            uncached(*arguments)

    return run_loop


@_compile_loop
def run_compiled_epochs(
    Z: Array,
    y: Array,
    z: Array,
    orders: Array,
    rates: Array,
    batch_size: int,
    record_interval: int,
    iterates: Array,
) -> None:
    """The compiled equivalent of `sgd_loop.run_numpy_epochs`."""
    width, rows = len(z), orders.shape[1]
    updated = z if batch_size == 1 else z.copy()  # z is constant within a batch
    step, record_count, next_record_step = 0, 0, record_interval
    for epoch in range(len(orders)):
        end, row_weight = 0, 1.0
        for position in range(rows):
            prefetch_row = orders[epoch, min(position + _PREFETCH_DISTANCE, rows - 1)]
            _prefetch(y.ctypes.data + 8 * prefetch_row)
            for byte in range(0, min(8 * width + 56, 1024), 64):
                _prefetch(Z.ctypes.data + 8 * width * prefetch_row + byte)
            if batch_size > 1 and position == end:
                end = min(position + batch_size, rows)
                row_weight = 1 / (end - position)
            i, prediction = np.uintp(orders[epoch, position]), 0.0
            for j in range(width):
                prediction += Z[i, j] * z[j]
            coefficient = rates[step] * row_weight * unchecked_gradient(prediction, y[i])
            for j in range(width):
                updated[j] -= coefficient * Z[i, j]
            if batch_size > 1:
                if position + 1 < end:
                    continue
                for j in range(width):
                    z[j] = updated[j]
            step += 1
            if step == next_record_step:
                for j in range(width):
                    iterates[record_count, j] = z[j]
                record_count, next_record_step = (
                    record_count + 1,
                    next_record_step + record_interval,
                )
