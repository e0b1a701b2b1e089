"""The writer of each target."""

from derive.codegen.array_api import ArrayApiWriter
from derive.codegen.numba_target import NumbaWriter
from derive.codegen.writer import NumPyWriter

WRITERS: dict[str, type[NumPyWriter]] = {
    "numpy": NumPyWriter,
    "numba": NumbaWriter,
    "array-api": ArrayApiWriter,
}
