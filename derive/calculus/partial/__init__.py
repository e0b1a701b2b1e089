"""The derivative in one entry, by the chain rule, and the updates that it gives."""

from derive.calculus.partial.derivation import derive_partial

__all__ = ["derive_partial"]
