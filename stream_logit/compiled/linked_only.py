"""Compiles a function that only kernels call no further than LLVM's instructions.

Numba would optimize each one with everything that it calls, and make machine code that never runs,
since each kernel has its own copy. That took most of the time of a first start.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    @property
    def codegen(self) -> Any:
        """Without machine code, there is no place to note the function's environment in."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        """The kernel does that, once."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkedOnly(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
