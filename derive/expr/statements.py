"""Nodes that occur in derivations and never in a loss."""

from derive.expr.base import Expr
from derive.expr.indexed import Index
from derive.expr.nodes import Symbol, Unary
from derive.expr.shapes import SCALAR, Shape, get_entrywise_shape


class Differential(Unary):
    """d(·): the first-order change when each variable changes by its own differential."""

    spelling = "d"

    def __init__(self, arg: Expr) -> None:
        super().__init__(arg)
        self.has_differential = True


class Partial(Expr):
    """The derivative of `arg` in a scalar variable, or in the entry at `indices`."""

    __match_args__ = ("arg", "variable", "indices")

    def __init__(self, arg: Expr, variable: Symbol, *indices: Index) -> None:
        super().__init__(arg.shape, arg, variable, *indices)
        self.arg, self.variable, self.indices = arg, variable, indices


class Gradient(Expr):
    __match_args__ = ("arg", "variable")

    def __init__(self, arg: Expr, variable: Symbol) -> None:
        super().__init__(variable.shape, arg, variable)
        self.arg, self.variable = arg, variable


class Jacobian(Expr):
    """The derivative of `arg` in `variable`, where the two have at most two axes together.

    A row counts as a column. In a scalar variable, the derivative of a matrix is a matrix.
    """

    __match_args__ = ("arg", "variable")

    def __init__(self, arg: Expr, variable: Symbol) -> None:
        rows = arg.shape.columns if arg.shape.rows == 1 else arg.shape.rows
        shape = Shape(rows, variable.shape.rows)
        if arg.shape.is_matrix:
            shape = arg.shape
        elif variable.shape.columns != 1:
            shape = variable.shape
        super().__init__(shape, arg, variable)
        self.arg, self.variable = arg, variable


class JacobianProduct(Expr):
    """The derivative of `arg` along `directions`, one per variable."""

    __match_args__ = ("arg", "directions")

    def __init__(self, arg: Expr, *directions: Symbol) -> None:
        super().__init__(arg.shape, arg, *directions)
        self.arg, self.directions = arg, directions


class Hessian(Expr):
    """The block of second derivatives in two scalar or vector variables."""

    __match_args__ = ("arg", "first", "second")

    def __init__(self, arg: Expr, first: Symbol, second: Symbol) -> None:
        super().__init__(Shape(first.shape.rows, second.shape.rows), arg, first, second)
        self.arg, self.first, self.second = arg, first, second


class HessianProduct(Expr):
    """The derivative of the gradient in `variable` along `directions`, one per variable."""

    __match_args__ = ("arg", "variable", "directions")

    def __init__(self, arg: Expr, variable: Symbol, *directions: Symbol) -> None:
        super().__init__(variable.shape, arg, variable, *directions)
        self.arg, self.variable, self.directions = arg, variable, directions


DERIVATIVES = (Differential, Partial, Gradient, Jacobian, JacobianProduct, Hessian, HessianProduct)


class Optimum(Expr):
    """The minimiser or maximiser of `arg`: `kind` is "argmin" or "argmax"."""

    __match_args__ = ("kind", "arg", "variables")

    def __init__(self, kind: str, arg: Expr, *variables: Symbol) -> None:
        super().__init__(variables[0].shape if len(variables) == 1 else SCALAR, arg, *variables)
        self.kind, self.arg, self.variables = kind, arg, variables


class Relation(Expr):
    """`sign` is one of `=`, `:=` (an update), `<`, `<=`, `>` and `>=`."""

    __match_args__ = ("sign", "left", "right")

    def __init__(self, sign: str, left: Expr, right: Expr) -> None:
        super().__init__(get_entrywise_shape("compare", left.shape, right.shape), left, right)
        self.sign, self.left, self.right = sign, left, right


class System(Expr):
    """A conjunction of relations."""

    __match_args__ = ("args",)

    def __init__(self, *relations: Expr) -> None:
        super().__init__(SCALAR, *relations)


class Distributed(Expr):
    """`subject ~ family(parameters)`."""

    __match_args__ = ("family", "subject", "parameters")

    def __init__(self, family: str, subject: Expr, *parameters: Expr) -> None:
        super().__init__(subject.shape, subject, *parameters)
        self.family, self.subject, self.parameters = family, subject, parameters
