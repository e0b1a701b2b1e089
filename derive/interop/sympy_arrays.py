"""Matrix expressions that SymPy lacks, or that its `lambdify` cannot write as NumPy."""

from typing import Any

import sympy


def _is_explicit(matrix: Any) -> bool:
    return isinstance(matrix, sympy.MatrixBase)


def _evaluate_reduction(reduction: Any, method: str, hints: dict[str, Any]) -> Any:
    """A trace or a determinant, as a number once its matrix has no unknowns."""
    matrix = reduction.arg.doit(**hints)
    if matrix.has(sympy.MatrixSymbol) or not all(sympy.S(n).is_Integer for n in matrix.shape):
        return reduction.func(matrix)
    return getattr(matrix.as_explicit().doit(**hints), method)()


class Sum(sympy.Sum):
    def _eval_subs(self, old: Any, new: Any) -> Any:
        # SymPy's own ignores a size that occurs only in a matrix's shape.
        if old.is_Symbol and old not in self.variables:
            return self.func(*(arg._subs(old, new) for arg in self.args))
        return super()._eval_subs(old, new)


class Deferred(sympy.Expr):
    """`Deferred(Lambda, a, b, ...)`: a call that is evaluated once no argument has a matrix.

    Abs, Max and Piecewise simplify their arguments as scalars, which breaks a trace inside.
    """

    is_commutative = True

    def doit(self, **hints: Any) -> Any:
        function, *args = (self.args[0], *(arg.doit(**hints) for arg in self.args[1:]))
        has_matrix_argument = any(arg.has(sympy.MatrixExpr) for arg in args)
        return self.func(function, *args) if has_matrix_argument else function(*args)

    def _numpycode(self, printer: Any) -> str:
        return _print_vectorized(printer, *self.args)


def _print_vectorized(printer: Any, function: Any, *args: Any) -> str:
    """One entry at a time, since SymPy's code for Max and Piecewise does not always broadcast."""
    names = [sympy.Symbol(f"_entry{number}") for number in range(len(args))]
    head, body = ", ".join(map(str, names)), printer._print(function(*names))
    vectorized = f"{printer._module_format('numpy.vectorize')}(lambda {head}: {body}, otypes='d')"
    return f"{vectorized}({', '.join(map(printer._print, args))})"


class Trace(sympy.Trace):
    def doit(self, **hints: Any) -> Any:
        return _evaluate_reduction(self, "trace", hints)

    def _numpycode(self, printer: Any) -> str:
        return f"{printer._module_format('numpy.trace')}({printer._print(self.arg)})"


class Determinant(sympy.Determinant):
    def doit(self, **hints: Any) -> Any:
        return _evaluate_reduction(self, "det", hints)

    def _numpycode(self, printer: Any) -> str:
        return f"{printer._module_format('numpy.linalg.det')}({printer._print(self.arg)})"


class Entrywise(sympy.MatrixExpr):
    """`Entrywise(Lambda, A, B, ...)`: a function of matching entries; scalars broadcast."""

    def __new__(cls, function: Any, *matrices: Any) -> Any:
        return sympy.Basic.__new__(cls, function, *map(sympy.sympify, matrices))

    @property
    def shape(self) -> Any:
        return next(arg.shape for arg in self.args if arg.is_Matrix)

    def _entry(self, row: Any, column: Any, **options: Any) -> Any:
        function, *args = self.args
        entries = (arg[row, column] if arg.is_Matrix else arg for arg in args)
        return Deferred(function, *entries).doit(deep=False)

    def doit(self, **hints: Any) -> Any:
        evaluated = Entrywise(self.args[0], *(arg.doit(**hints) for arg in self.args[1:]))
        return evaluated.as_explicit() if any(map(_is_explicit, evaluated.args[1:])) else evaluated

    def _numpycode(self, printer: Any) -> str:
        return _print_vectorized(printer, *self.args)


class Table(sympy.MatrixExpr):
    """`Table(Lambda, rows, columns)`: the matrix with these entries."""

    def __new__(cls, function: Any, rows: Any, columns: Any) -> Any:
        return sympy.Basic.__new__(cls, function, sympy.S(rows), sympy.S(columns))

    @property
    def shape(self) -> Any:
        return self.args[1:]

    def _entry(self, row: Any, column: Any, **options: Any) -> Any:
        return self.args[0](row, column)

    def doit(self, **hints: Any) -> Any:
        if all(size.is_Integer for size in self.shape):
            return self.as_explicit().doit(**hints)
        return self

    def _numpycode(self, printer: Any) -> str:
        function = self.args[0]
        row, column = map(printer._print, function.variables)
        rows, columns = map(printer._print, self.shape)
        entries = f"[{printer._print(function.expr)} for {column} in range({columns})]"
        return f"{printer._module_format('numpy.array')}([{entries} for {row} in range({rows})])"
