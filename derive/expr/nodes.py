"""The core expression nodes."""

from fractions import Fraction
from typing import Any, NamedTuple, cast

from derive.expr.base import Expr
from derive.expr.shapes import (
    SCALAR,
    Dimension,
    Shape,
    get_entrywise_shape,
    get_product_shape,
)

MATRIX_FACTS = ("symmetric", "positive definite")
ENTRY_FACTS = ("positive", "nonnegative", "binary", "sign", "count", "probability")
ROW_FACTS = ("one-hot", "simplex")  # of a vector, or of each row of a matrix
IMPLIED_FACTS = {"probability": "positive", "one-hot": "binary", "simplex": "nonnegative"}


class Number(Expr):
    __match_args__ = ("value",)

    def __init__(self, value: Fraction | int) -> None:
        super().__init__(SCALAR)
        self.value = Fraction(value)


class Pi(Expr):
    def __init__(self) -> None:
        super().__init__(SCALAR)


class Size(Expr):
    """A named size, used as a number."""

    __match_args__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__(SCALAR)
        self.name = name


class Symbol(Expr):
    """A variable or a data symbol. `axes` is the shape of its array: (), (m,) or (m, n)."""

    __match_args__ = ("name",)

    def __init__(
        self,
        name: str,
        axes: tuple[Dimension, ...],
        facts: frozenset[str],
        origin: object = None,
        label_count: Dimension | None = None,
    ) -> None:
        super().__init__(Shape(*axes))
        self.name, self.axes, self.facts = name, axes, facts
        self.origin = origin  # the SymPy symbol that it was converted from
        self.label_count = label_count  # k in `y: m labels k`: the entries are in 0..k-1
        self.symbols = frozenset([self])

    def replace_fields(self, **changes: Any) -> "Symbol":
        """Return the symbol with the constructor arguments in `changes` replaced."""
        names = ("name", "axes", "facts", "origin", "label_count")
        fields = [changes.get(name, getattr(self, name)) for name in names]
        while fields[-1] is None:  # interning distinguishes an omitted argument from None
            fields.pop()
        return Symbol(*fields)

    def with_labels(self, label_count: Dimension) -> "Symbol":
        """Return the symbol as class labels, which are also counts."""
        return self.replace_fields(facts=self.facts | {"labels", "count"}, label_count=label_count)

    @property
    def is_symmetric(self) -> bool:
        return not self.facts.isdisjoint({"symmetric", "positive definite"})


class CallSite(NamedTuple):
    """A call of a user-defined function as it was written. It is used for display only."""

    function: str
    arguments: tuple[Expr, ...]
    indices: tuple[Expr, ...] = ()  # those of `arguments`, over which the value is stacked


class Named(Expr):
    """A subexpression that is printed as its name, or as `call` if it is a function's value."""

    __match_args__ = ("name", "body")

    def __init__(self, name: str, body: Expr, call: CallSite | None = None) -> None:
        super().__init__(body.shape, body)
        self.name, self.body, self.call = name, body, call

    def with_args(self, *args: Expr) -> "Named":
        if self.call:
            return Named(self.name, args[0], self.call)
        return cast("Named", super().with_args(*args))


class Zero(Expr):
    """A vector or matrix of zeros."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)


class Ones(Expr):
    def __init__(self, size: Dimension) -> None:
        super().__init__(Shape(size))


class Identity(Expr):
    def __init__(self, size: Dimension) -> None:
        super().__init__(Shape(size, size))


class Add(Expr):
    """A sum of two or more terms; a difference has a `Neg` term."""

    __match_args__ = ("args",)

    def __init__(self, *terms: Expr) -> None:
        super().__init__(get_entrywise_shape("add", *(term.shape for term in terms)), *terms)


class Mul(Expr):
    """Matrix products and scalings of two or more factors, grouped to the left."""

    __match_args__ = ("args",)

    def __init__(self, *factors: Expr) -> None:
        super().__init__(get_product_shape(*(factor.shape for factor in factors)), *factors)


class Hadamard(Expr):
    """The entrywise product of two or more factors."""

    __match_args__ = ("args",)

    def __init__(self, *factors: Expr) -> None:
        shapes = (factor.shape for factor in factors)
        super().__init__(get_entrywise_shape("multiply the entries of", *shapes), *factors)


class Div(Expr):
    """`/` where the denominator is a scalar, and `./` elsewhere."""

    __match_args__ = ("numerator", "denominator")

    def __init__(self, numerator: Expr, denominator: Expr) -> None:
        shape = get_entrywise_shape("divide the entries of", numerator.shape, denominator.shape)
        super().__init__(shape, numerator, denominator)
        self.numerator, self.denominator = numerator, denominator


class Power(Expr):
    """`^` between scalars, and `.^` elsewhere."""

    __match_args__ = ("base", "exponent")

    def __init__(self, base: Expr, exponent: Expr) -> None:
        shape = get_entrywise_shape("take entrywise powers of", base.shape, exponent.shape)
        super().__init__(shape, base, exponent)
        self.base, self.exponent = base, exponent


class Apply(Expr):
    """An entrywise function, by its name in `FUNCTIONS`."""

    __match_args__ = ("function", "args")

    def __init__(self, function: str, *args: Expr) -> None:
        shapes = (arg.shape for arg in args)
        super().__init__(get_entrywise_shape(f"apply {function} to", *shapes), *args)
        self.function = function


class Unary(Expr):
    """An operation on one operand. `spelling` is its name in the notation, if it has one."""

    __match_args__ = ("arg",)
    spelling = ""

    def __init__(self, arg: Expr) -> None:
        super().__init__(self.get_result_shape(arg.shape), arg)
        self.arg = arg

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return shape


class Neg(Unary):
    pass


class Transpose(Unary):
    is_linear = True

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return shape.transposed
