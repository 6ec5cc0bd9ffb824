"""Lazy compilation of kernels, and calls to them from Python.

Kernels use numba's internal calling convention: they take output pointers for the result and for an
exception, and return a status code. A failed check therefore unwinds through every calling kernel
to Python.
"""

import atexit
import ctypes
import gc
import inspect
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from matai.base.errors import KernelError
from matai.base.timing import pause_timing
from matai.base.user_warnings import logger
from matai.jit.cache import get_cache_directory, has_checksum, verify_or_remove, write_checksum
from matai.jit.intrinsics import hash_signature
from matai.jit.numba_internals import get_helper_options, load_cached_kernel, with_numba_config
from matai.jit.pointers import CHECK_FAILED_STATUS, IS_CHECKED
from matai.jit.structs import Reference, Struct, to_numba_type

_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_HELPER_OPTIONS = _OPTIONS | {"_nrt": False} | get_helper_options()
_C_TYPES = {types.int64: ctypes.c_int64, types.float64: ctypes.c_double}
# numba's status codes for returning a value and for returning None.
_SUCCESS_STATUSES = (0, -2)
_NO_CACHE_HINT = "To cache them, set MATAI_CACHE_DIR to a writable directory."
_compile_lock = threading.RLock()
_subprocess_lock = threading.Lock()
_compile_warning_logged = threading.Event()
# LLVM aborts if Python exits while another thread is compiling.
atexit.register(_compile_lock.acquire)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate `function` so that kernels can call it, and return it.

    It is compiled for the argument types of each call.
    """
    return cast("Function", register_jitable(**_HELPER_OPTIONS)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate `function` so that kernels can call it without call overhead, and return it.

    Unlike a `helper`, it is always inlined into its caller, where constant arguments simplify it.
    """
    return cast("Function", register_jitable(forceinline=True, **_HELPER_OPTIONS)(function))


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """The compiler allocates many long-lived objects, and scanning them takes 5% of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _CallResult(ctypes.Structure):
    _fields_ = (
        ("int_value", ctypes.c_int64),
        ("float_value", ctypes.c_double),
        ("error_message", ctypes.c_char_p),
    )


class Kernel[**Arguments, Result]:
    """A compiled function. Python calls it with the GIL released; kernels call it by `address`."""

    def __init__(
        self,
        function: Callable[Arguments, Result],
        vectorized: bool = False,
        allocates: bool = False,
    ) -> None:
        """Wrap `function`, whose annotations give its signature.

        `vectorized` enables loop vectorization. With `allocates`, the function may create NumPy
        arrays, and is not cached on disk.
        """
        self._function = function
        self._is_vectorized = vectorized
        self._allocates = allocates
        self.__doc__ = function.__doc__
        annotations = inspect.get_annotations(function)
        self._return_type = to_numba_type(annotations.pop("return"))
        self._argument_types = [to_numba_type(annotation) for annotation in annotations.values()]
        self._references = [
            None if numba_type in _C_TYPES else Reference.from_type(numba_type)
            for numba_type in self._argument_types
        ]
        self._returns_float = self._return_type == types.float64
        self._returns_none = self._return_type == types.void
        has_callback_signature = self._return_type == types.int64 and len(self._argument_types) == 1
        # The name of the struct parameter, if the kernel has the signature of a callback.
        self.callback_struct_name = self._argument_types[0].name if has_callback_signature else None
        self._compile_result: Any = None
        # The subprocess that is compiling this kernel, if any.
        self._compiler_process: subprocess.Popen[bytes] | None = None
        self._checked_descriptor = (ctypes.c_int64 * 2)()

    @cached_property
    def _function_pointer(self) -> int:
        with (
            pause_timing(),
            _compile_lock,
            global_compiler_lock,
            with_numba_config(LOOP_VECTORIZE=self._is_vectorized),
            _pause_garbage_collection(),
        ):
            compiled = self._compile_result or self._load_or_compile()
            self._compile_result = compiled
            return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    @property
    def address(self) -> int:
        """The address to pass to `call`.

        In checked mode, it points to the function pointer and a hash of the signature, which `call`
        compares with its argument types.
        """
        if not IS_CHECKED:
            return self._function_pointer
        self._checked_descriptor[:] = [
            self._function_pointer,
            hash_signature(self._return_type, self._argument_types),
        ]
        return ctypes.addressof(self._checked_descriptor)

    def _get_cache_directory(self) -> Path | None:
        package, _, module = self._function.__module__.partition(".")
        package_directory = None if self._allocates else get_cache_directory(package)
        if package_directory is None:
            return None
        return package_directory / f"{module.rpartition('.')[2]}.{self._function.__name__}"

    def _load_or_compile(self) -> Any:
        directory = self._get_cache_directory()
        while (
            directory
            and self._compiler_process
            and self._compiler_process.poll() is None
            and not has_checksum(directory)
        ):
            time.sleep(0.02)
        is_cached = directory is not None and verify_or_remove(directory)
        if not (is_cached or self._allocates or _compile_warning_logged.is_set()):
            _compile_warning_logged.set()
            hint = "Later runs start without this wait." if directory else _NO_CACHE_HINT
            logger.warning("Compiling matai's kernels. %s", hint)
        if directory:
            try:
                with with_numba_config(CACHE_DIR=str(directory)):
                    compiled = self._compile(cache=True)
            except OSError, RuntimeError:
                # The disk is full, or the function has no source file for numba's cache key.
                return self._compile(cache=False)
            if not is_cached:
                write_checksum(directory)
            return compiled
        return self._compile(cache=False)

    def _compile(self, cache: bool) -> Any:
        signature = self._return_type(*self._argument_types)
        if cache:
            cached = load_cached_kernel(self._function, signature)
            if cached:
                return cached
        dispatcher = numba.njit(signature, cache=cache, _nrt=self._allocates, **_OPTIONS)
        return dispatcher(self._function).overloads[signature.args]

    @cached_property
    def _ctypes_function(self) -> Any:
        parameter_types: list[Any] = [ctypes.c_void_p] * 2
        for numba_type, reference in zip(self._argument_types, self._references, strict=True):
            parameter_types += (
                [ctypes.c_void_p] * reference.word_count if reference else [_C_TYPES[numba_type]]
            )
        return ctypes.CFUNCTYPE(ctypes.c_int32, *parameter_types)(self._function_pointer)

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        result = _CallResult()
        result_address = ctypes.addressof(result)
        # The addresses of `float_value` or `int_value`, and of `error_message`.
        value_address = result_address + 8 if self._returns_float else result_address
        words: list[Any] = [value_address, result_address + 16]
        for value, reference in zip(arguments, self._references, strict=True):
            words += reference.to_words(value) if reference else (value,)
        status = self._ctypes_function(*words)
        if status not in _SUCCESS_STATUSES:
            if status == CHECK_FAILED_STATUS:
                message = result.error_message.decode()
            else:
                message = "it raised an exception"
            raise KernelError(f"The kernel {self._function.__name__} failed: {message}.")
        return_value = result.float_value if self._returns_float else result.int_value
        return cast("Result", None if self._returns_none else return_value)


def compile_in_subprocess(kernels: Sequence[Kernel[..., Any]]) -> None:
    """Start a subprocess that compiles the uncached `kernels`, if there are at least two.

    The first use of each kernel waits until the subprocess has cached it or has exited.
    """
    # Two threads may ask at once, and the second must find the first's subprocess.
    with _subprocess_lock:
        _start_compiler_process(kernels)


def _start_compiler_process(kernels: Sequence[Kernel[..., Any]]) -> None:
    pending = []
    for candidate in kernels:
        if candidate._compile_result or candidate._compiler_process:
            continue
        directory = candidate._get_cache_directory()
        if directory and not directory.exists():
            pending.append(candidate)
    if len(pending) < 2:
        return
    names = [
        (candidate._function.__module__, candidate._function.__name__) for candidate in pending
    ]
    script = "".join(f"from {module} import {name}; {name}.address\n" for module, name in names)
    with suppress(OSError):
        devnull = subprocess.DEVNULL
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", script], stdin=devnull, stdout=devnull, stderr=devnull
        )
        atexit.register(process.wait)
        atexit.register(process.kill)
        for pending_kernel in pending:
            pending_kernel._compiler_process = process


def kernel[**Arguments, Result](function: Callable[Arguments, Result]) -> Kernel[Arguments, Result]:
    """Decorate `function` so that it is compiled to machine code on first use; return the `Kernel`.

    The annotations give the signature. A parameter is an int, bool, float, array, `Struct` or
    `StructArray`, and the result is an int, bool, float or None. Arguments are positional.
    """
    return Kernel(function)


def vectorized_kernel[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Kernel[Arguments, Result]:
    """Decorate `function` as `kernel` does, but let the compiler use SIMD instructions in its
    loops.

    Returns the `Kernel`. Use it for long loops over arrays.
    """
    return Kernel(function, vectorized=True)


class Callback:
    """A plugin's kernel paired with its argument, for the tree engine to call while it grows a
    tree.

    `function` is a kernel that takes one `Struct` and returns an int. `state` is that struct.
    """

    def __init__(self, function: Kernel[..., int], state: Struct) -> None:
        if not (isinstance(state, Struct) and function.callback_struct_name == state._type_key[0]):
            raise TypeError(
                "Callback: `function` must be a kernel that takes one Struct and returns an int, "
                f"and `state` must be an instance of that Struct; got {type(state).__name__}."
            )
        self.address = function.address
        self.state = state
