"""How far Numba takes each kind of function. Its own way makes a first start far longer.

It would optimize every function twice with all that it calls, and make machine code for it that
never runs, since each kernel has its own copy. Here that is done once, for each kernel.
"""

from types import SimpleNamespace
from typing import Any, ClassVar

from llvmlite.binding import Linkage
from numba.core import codegen, compiler


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = "internal"  # so that arguments which it never uses are dropped
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _InlineLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    @property
    def codegen(self) -> Any:
        """Without machine code, there is no place to note the function's environment in."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CalledLibrary(_InlineLibrary):
    def add_llvm_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.add_function_attribute("noinline")
        super().add_llvm_module(module)


class KernelPipeline(compiler.Compiler):  # type: ignore[misc]
    library: ClassVar[Any] = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class InlinePipeline(KernelPipeline):
    library = _InlineLibrary


class CalledPipeline(KernelPipeline):
    library = _CalledLibrary
