"""Finds the arguments that a function can take as SciPy sparse matrices."""

from derive.codegen import ops
from derive.codegen.ir import Node, collect_users

# The runtime helpers whose first argument may be sparse.
TAKE_SPARSE: frozenset[str] = frozenset({"_solve_least_squares", "_solve_ridge"})


def find_dense_arguments(roots: list[Node]) -> set[str]:
    """The names of the matrices that are used other than in products with dense arrays."""
    used_by = collect_users(roots)

    def stays_sparse(node: Node) -> bool:
        return all(_takes_sparse(user, node) or is_view(user) for user in used_by[node])

    def is_view(node: Node) -> bool:
        return ops.is_transposed(node) and stays_sparse(node)

    matrices = (node for node in used_by if node.op == "input" and node.ndim == 2)
    return {node.data.name for node in matrices if not stays_sparse(node)}


def _takes_sparse(user: Node, matrix: Node) -> bool:
    if user.op == "gram" or (user.op == "call" and user.data in TAKE_SPARSE):
        return matrix not in user.args[1:]
    if user.op != "matmul":
        return False
    left, right = user.args
    # Two sparse operands would give a sparse result, so only the left of them may be sparse.
    return matrix is not right or left.owner.op != "input"
