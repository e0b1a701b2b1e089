"""A small optimising compiler from formulas to standalone Python modules."""

from derive.codegen.loading import load_module
from derive.codegen.module import TARGETS, generate, generate_vector_module

__all__ = ["TARGETS", "generate", "generate_vector_module", "load_module"]
