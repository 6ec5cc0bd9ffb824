"""Uses of numba's private API. If a hook is missing, compiling or loading is only slower."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target

_REQUIRED_HOOKS = (
    "_optimize_functions",
    "_optimize_final_module",
    "_finalize_final_module",
    "_get_module_for_linking",
)


@contextmanager
def with_numba_config(**settings: Any) -> Iterator[None]:
    """Override the `numba.config` values in `settings` for the duration of the context."""
    previous = {name: getattr(numba.config, name) for name in settings}
    vars(numba.config).update(settings)
    try:
        yield
    finally:
        vars(numba.config).update(previous)


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A library that is only linked into kernels, so it skips optimization and code generation.

    This compiles faster, and prevents a loop from being unrolled before its bound is known.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _HelperCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def get_helper_options() -> dict[str, Any]:
    """Return the numba options that compile a helper as a `_HelperLibrary`, if supported."""
    has_hooks = all(hasattr(JITCodeLibrary, name) for name in _REQUIRED_HOOKS)
    return {"pipeline_class": _HelperCompiler} if has_hooks else {}


def load_cached_kernel(function: Any, signature: Any) -> Any:
    """Return `function` compiled for `signature` from the disk cache, or None.

    This skips the 0.3 s that numba takes to initialize its compiler.
    """
    load = getattr(FunctionCache(function), "_load_overload", None)
    return load and load(signature, cpu_target.target_context)
