"""From a model to its negative log-likelihood, and on to the reduced loss."""

from derive.calculus.likelihood.derivation import derive_likelihood
from derive.calculus.likelihood.log_likelihood import build_likelihood_objective
from derive.calculus.likelihood.reduction import build_equivalence_pairs

__all__ = ["build_equivalence_pairs", "build_likelihood_objective", "derive_likelihood"]
