"""The compiler's exceptions, under the names that Triton gives them."""

from ..errors import CompilationError

CompileTimeAssertionFailure = UnsupportedLanguageConstruct = CompilationError

__all__ = ["CompilationError", "CompileTimeAssertionFailure", "UnsupportedLanguageConstruct"]
