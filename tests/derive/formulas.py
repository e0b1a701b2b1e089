"""Random well-formed problems over the whole notation, each with a domain that is not empty.

Formulas are written as text, shape by shape, and read as a user's would be. Simpler forms come
first in every list, and a leaf before any of them, so failures shrink to short formulas.
"""

import re

from hypothesis import strategies as st

from derive.parsing import parse_problem

# A shape is two letters: a size, or 1 where there is no axis.
SYMBOLS = {
    "a": ("11", "scalar"),
    "b": ("11", "scalar"),
    "s": ("11", "positive"),
    "x": ("n1", "n"),
    "u": ("n1", "n"),
    "p": ("n1", "n positive"),
    "y": ("m1", "m"),
    "w": ("m1", "m positive"),
    "t": ("m1", "m binary"),
    "z": ("m1", "m sign"),
    "X": ("mn", "m x n"),
    "Y": ("mn", "m x n"),
    "A": ("nn", "n x n"),
    "S": ("nn", "n x n symmetric"),
    "P": ("nn", "n x n positive definite"),
    "B": ("mm", "m x m"),
    "C": ("nm", "n x m"),
    "room": ("11", "scalar"),  # large enough for `room - anything` to be positive
}
DATA_ONLY = {"t", "z", "room"}
POSITIVE = {"11": "s", "n1": "p", "m1": "w"}
ANYWHERE = "exp sin cos tanh sigmoid softplus arctan sinh cosh erf tan".split()  # noqa: SIM905
KINKED = ["abs", "relu", "sign"]
ABOVE_ZERO = ["log", "sqrt", "log1p", "loggamma", "digamma", "trigamma"]
NUMBERS = ["2", "3", "1/2", "0.1", "pi"]


class _Writer:
    """Fills templates, where `<mn>` is any m x n expression, `<mn+>` one with positive entries,
    `<nn!>` an invertible matrix with a positive determinant, and `<f>` a function's name."""

    def __init__(self, draw, smooth):
        self.draw, self.smooth = draw, smooth
        self.definitions = []

    def pick(self, options):
        return options[self.draw(st.integers(0, len(options) - 1))]

    def write(self, shape, depth, indices=()):
        if depth <= 0 or self.draw(st.integers(0, 5)) == 0:
            return self.pick(_leaves(shape, indices))
        family = self.pick([_linear, self._entrywise, _shaped, self._function, None])
        if family is None:
            return self._bound(shape, depth, indices)
        return self.fill(self.pick(family(shape)), depth, indices)

    def fill(self, template, depth, indices):
        def part(match):
            shape, kind = match.groups()
            if shape in ("f", "g"):
                kinked = [] if self.smooth else KINKED
                return self.pick(ANYWHERE + kinked if shape == "f" else ABOVE_ZERO)
            if shape == "k":
                return self.pick(NUMBERS)
            if kind:
                templates = _positive(shape) if kind == "+" else _invertible(shape)
                return self.fill(self.pick(templates), depth, indices)
            return self.write(shape, depth - 1, indices)

        text = re.sub(r"<(\w+)([+!]?)>", part, template)
        if self.smooth:
            text = text.replace("norm1(", "sum(")
        return text if text.isalnum() else f"({text})"

    def _function(self, shape):
        return [f"<f>(<{shape}>)", f"<g>(<{shape}+>)", f"<f>(<{shape}>)"]

    def _entrywise(self, shape):
        dot, e, positive = "" if shape == "11" else ".", f"<{shape}>", f"<{shape}+>"
        forms = [f"{e}{dot}^2", f"{e}{dot}*{e}", f"{e}{dot}/{positive}", f"{e}{dot}^3"]
        forms += [f"{positive}{dot}^(-1/2)", f"{positive}{dot}^1.5"]
        forms += [f"{positive}{dot}^{e}", f"{positive}{dot}^<11>", f"2{dot}^{e}"]
        return forms if self.smooth else [*forms, f"huber({e}, <11+>)"]

    def _bound(self, shape, depth, indices):
        """A sum over a new index, or a named subexpression."""
        if not indices and self.draw(st.booleans()):
            body = self.write(shape, depth - 1)
            self.definitions.append(f"r{len(self.definitions) + 1} = {body}")
            return f"r{len(self.definitions)}"
        index = ("ijklhg"[len(indices)], self.pick("mn"))
        body = self.write(shape, depth - 1, (*indices, index))
        weight = self.pick(_entries("11", [index]))  # so that the index has a size
        return f"sum({index[0]}, {weight}*{body})"


def _entries(shape, indices):
    found = []
    for name, (declared, _) in SYMBOLS.items():
        for i, rows in indices:
            if declared[0] == rows and declared[1] + "1" == shape:
                found.append(f"{name}[{i}]")
            if shape == "11":
                found += [f"{name}[{i}, {j}]" for j, size in indices if declared == rows + size]
    return found


def _leaves(shape, indices):
    if shape[0] == "1" != shape[1]:
        return [f"{leaf}'" for leaf in _leaves(shape[::-1], indices)]
    names = [name for name in SYMBOLS if SYMBOLS[name][0] == shape and name != "room"]
    return _entries(shape, indices) + names + (["X'"] if shape == "nm" else [])


def _linear(shape):
    e = f"<{shape}>"
    forms = [f"{e} + {e}", f"{e} - {e}", f"<k>*{e}", f"-{e}", f"<11>*{e}", f"{e}*<11>"]
    return [*forms, f"{e} + <11>", f"{e}/<11+>", f"<k> - {e}", f"<{shape[::-1]}>'"]


def _shaped(shape):
    rows, columns = shape
    forms = [f"<{rows}{inner}>*<{inner}{columns}>" for inner in "nm"]
    if shape == "11":
        return forms + _REDUCTIONS
    if "1" not in shape:
        forms += [f"<{rows}1>*<1{columns}>", f"softmax(<{shape}>)"]
    if columns == "1":
        forms += [f"softmax(<{shape}>)", f"diag(<{rows}{rows}>)", f"<{shape}> + ones({rows})"]
        forms += [f"{f}(<{rows}{other}>)" for f in ("rowsum", "logsumexp") for other in "nm"]
    if rows == columns:
        forms += [f"inv(<{shape}!>)", f"diag(<{rows}1>)", f"<{shape}> + <11>*eye({rows})"]
        forms += [f"<{shape}>^2", f"<{shape}>^3", f"<{shape}!>^-1", f"<{shape}!>^-2"]
    return forms


_REDUCTIONS = [
    *(f"{f}(<{s}>)" for f in ("sum", "norm", "mean", "norm1") for s in ("n1", "m1", "mn")),
    *("norm(<m1>)^2", "norm(<nn>)^2", "tr(<nn>)", "tr(<mm>)", "tr(<nm>*<mn>)"),
    *("logsumexp(<n1>)", "det(<nn!>)", "logdet(<nn!>)", "log(det(<nn!>))", "<1n>*<nn>*<n1>"),
]


def _positive(shape):
    dot, e = "" if shape == "11" else ".", f"<{shape}>"
    forms = [f"1 + {e}{dot}^2", f"exp({e})", f"sigmoid({e})", f"room - {e}", f"1 + exp({e})"]
    return [POSITIVE[shape], *forms] if shape in POSITIVE else forms


def _invertible(shape):
    size = shape[0]
    forms = [f"<{shape}> + room*eye({size})", f"diag(<{size}1+>)"]
    if size == "n":
        return ["P", "A", "X'*X", "X'*diag(<m1+>)*X", "P + <11+>*eye(n)", *forms]
    return ["B", "X*X' + s*eye(m)", *forms]


@st.composite
def problems(draw, depth=3, smooth=False):
    """The formula, `wrt` and `given` of a problem, as text. `smooth` leaves out the kinks."""
    writer = _Writer(draw, smooth)
    formula = writer.fill(writer.pick(["<11>", *_shaped("11"), "<11> + <11>"]), depth + 1, ())
    if draw(st.integers(0, 7)) == 7:
        formula += "/m"
    used = set(re.findall(r"\w+", " ".join([formula, *writer.definitions])))
    free = [name for name in SYMBOLS if name in used - DATA_ONLY]
    if not free:
        formula, free = f"a*{formula}", ["a"]
    variables = draw(st.lists(st.sampled_from(free), min_size=1, max_size=3, unique=True))
    names = {*used, *variables, "X"}
    declarations = [f"{name}: {SYMBOLS[name][1]}" for name in SYMBOLS if name in names]
    return formula, ", ".join(variables), "; ".join(declarations + writer.definitions)


def objectives(depth=3, smooth=False):
    return problems(depth, smooth).map(lambda text: parse_problem(*text))
