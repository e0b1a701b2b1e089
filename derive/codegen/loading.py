"""Imports generated source."""

import linecache
from functools import lru_cache, partial, update_wrapper
from hashlib import sha256
from types import ModuleType
from typing import Any

from derive.expr import DeriveError

_EXTRAS = {"numba": "fast", "array_api_compat": "array-api"}  # by the module that each installs
# `unchecked_gradient` stays a plain function, which `numba.njit` requires.
_PICKLABLE_FUNCTIONS = ("loss", "gradient", "loss_and_gradient", "hessian", "hvp", "solve")


class MissingExtraError(DeriveError, ImportError):
    """A target needs a library that is not installed."""


class GeneratedModule(ModuleType):
    """A module that no other process can import, so it is pickled as its source."""

    _load_arguments: tuple[str, str]

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_cached, self._load_arguments


class GeneratedFunction(partial[Any]):
    """A function that is pickled as an attribute of its `GeneratedModule`."""

    __name__: str
    module: GeneratedModule

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.module, self.__name__)

    def __repr__(self) -> str:
        return repr(self.func)


@lru_cache(maxsize=32)
def _load_cached(source: str, name: str) -> ModuleType:
    """A worker unpickles a function for each task, but compiles its Numba kernels only once."""
    return load_module(source, name)


def load_module(source: str, name: str = "kernel") -> ModuleType:
    """Return the module with this `source`. Tracebacks and `inspect` show its lines."""
    digest = sha256(source.encode()).hexdigest()[:12]
    module = GeneratedModule(f"{name}_{digest}")
    module._load_arguments = source, name
    filename = f"<derive {name} {digest}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module.__file__ = filename
    try:
        exec(compile(source, filename, "exec"), module.__dict__)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        raise MissingExtraError(
            f"This target needs {error.name}: "
            f'run pip install ".[{_EXTRAS[error.name]}]" in a clone of derive-numeric.'
        ) from None
    for function_name in filter(vars(module).__contains__, _PICKLABLE_FUNCTIONS):
        function = getattr(module, function_name)
        wrapper = GeneratedFunction(function)
        update_wrapper(wrapper, function)
        wrapper.module = module
        setattr(module, function_name, wrapper)
    return module
