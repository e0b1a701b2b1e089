"""Products as tuples of factors."""

from derive.expr import ONE, Expr, Transpose, make_entrywise_product, make_product
from derive.ops.linalg import Diag
from derive.simplify import are_equivalent, normalize_expression, to_term, transpose_expression

Factors = tuple[Expr, ...]


def split_scale(expr: Expr) -> tuple[Expr, Factors]:
    """Return the scalar factor of `expr`, and its non-scalar factors in order."""
    term = to_term(expr)
    return term.scale, term.chain


def transpose_factors(chain: Factors) -> Factors:
    """Return the factors of the transposed product."""
    return tuple(map(transpose_expression, reversed(chain)))


def join_factors(*factors: Expr) -> Expr:
    return normalize_expression(make_product(factors))


def split_gram(chain: Factors) -> tuple[Factors, Factors]:
    """Return the longest A and the remaining W for which `chain` is AᵀWA."""
    depth = 0
    while 2 * depth + 2 <= len(chain) and are_equivalent(
        Transpose(chain[depth]), chain[-1 - depth]
    ):
        depth += 1
    core = chain[depth : len(chain) - depth]
    if len(core) > 1 and all(isinstance(factor, Diag) for factor in core):
        core = (
            Diag(
                normalize_expression(
                    make_entrywise_product([ONE, *(factor.args[0] for factor in core)])
                )
            ),
        )
    return chain[len(chain) - depth :], core
