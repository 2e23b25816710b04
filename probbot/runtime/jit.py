"""Numba decorators whose on-disk cache is keyed on the source of the whole package."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types

from probbot.runtime.slots import SlotsType

F = TypeVar("F", bound=Callable[..., Any])

Row = Any
"""One record of a structured array, inside compiled code. Writing a field writes the array."""

_LIBRARY_DIRECTORY = Path(__file__).parents[1]


def compile_kernel(function: F) -> F:
    """Compile a function that allocates no arrays, without reference counting."""
    return _compile_function(function)


def compile_inline(function: F) -> F:
    """Like `compile_kernel`, and inline it. For small functions that are called once per trade."""
    return _compile_function(function, forceinline=True)


def compile_table_kernel(function: F) -> F:
    """Like `compile_kernel`, but once for all row types. It may read only the `key` column."""
    return _compile_function(function, erase_row_type=True)


@functools.cache
def hash_package(directory: Path) -> bytes:
    """Return a digest of the paths and contents of all Python files under `directory`."""
    digest = hashlib.sha256()
    for path in sorted(directory.rglob("*.py")):
        digest.update(b"\0".join([bytes(path.relative_to(directory)), path.read_bytes(), b""]))
    return digest.digest()


def _get_cache_directory(function: Callable[..., Any]) -> Path:
    """Return a cache directory that changes with any code that `function` could call.

    Numba invalidates its cache only when the function's own file changes, so it would keep running
    stale machine code for a callee or a row type from another file.
    """
    source = Path(function.__code__.co_filename)
    packages = [parent for parent in source.parents if (parent / "__init__.py").exists()]
    digests = map(hash_package, [_LIBRARY_DIRECTORY, *packages[-1:]])
    root = Path(numba.config.CACHE_DIR or _LIBRARY_DIRECTORY / "__pycache__")
    return root / hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def _compile_function(function: F, *, erase_row_type: bool = False, **options: bool) -> F:
    configured_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_get_cache_directory(function))
    try:
        dispatcher = numba.njit(
            cache=True,
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            _nrt=False,
            **options,
        )(function)
    finally:
        numba.config.CACHE_DIR = configured_directory

    def widen_type(numba_type: Any) -> Any:
        if isinstance(numba_type, types.Integer) and numba_type != types.uint64:
            return types.int64
        if erase_row_type and isinstance(numba_type, SlotsType):
            return SlotsType()
        return types.unliteral(numba_type)

    # By default Numba compiles a specialization for each literal value and each integer width.
    get_call_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda argument_types, keyword_types: get_call_template(
        tuple(map(widen_type, argument_types)), keyword_types
    )
    return cast(F, dispatcher)
