"""The names that denote functions, from the registries in `derive.ops`."""

from difflib import get_close_matches
from textwrap import fill

from derive.expr import DeriveError, Shape
from derive.ops import FUNCTIONS, OPERATIONS, Operation
from derive.parsing.function_names import COMPOSITE_FUNCTIONS, COMPOSITE_NUMPY_FUNCTIONS
from derive.parsing.source_location import SourceLocation

# Format 1 fixes these two sets. Adding a word would change the meaning of stored problems.
_RESERVED_WORDS = (
    "abs arctan cos cosh det diag digamma erf exp eye huber inv log log1p logdet loggamma "
    "logsumexp mean norm norm1 ones relu rowsum sigmoid sign sin sinh softmax softplus sqrt sum "
    "tan tanh tr trigamma"
)
RESERVED = frozenset(_RESERVED_WORDS.split())
# In LaTeX, these denote functions without a bracket too, unless they are declared.
_PREFIX_ALIASES_WORDS = (
    "Diag Huber LSE ReLU Tr Trace atan expit gammaln inverse lgamma ln sgn trace"
)
PREFIX_ALIASES = frozenset(_PREFIX_ALIASES_WORDS.split())

ALIASES = {
    **{alias: each.name for each in FUNCTIONS.values() for alias in each.aliases},
    **{alias: each.spelling for each in OPERATIONS for alias in each.aliases},
}
_TYPOGRAPHIES = {
    **{each.name: each.typography for each in FUNCTIONS.values()},
    **{each.spelling: each.typography for each in OPERATIONS},
}
LATEX_COMMANDS = {
    each.latex_name[1:]: name for name, each in _TYPOGRAPHIES.items() if each.latex_name
}
_INDEX_FUNCTIONS = ("diff", "onehot", "arange", "outer_lt", "outer_le", "outer_eq")
# These denote functions only where they are called, and only if they are not declared.
SOFT_KEYWORDS = (
    frozenset(
        {*_TYPOGRAPHIES, *ALIASES, "rows", "zeros", "tri", "band", "max", "min", "dot", "transpose"}
    ).union(COMPOSITE_FUNCTIONS, _INDEX_FUNCTIONS)
    - RESERVED
)
# These occur in derivations, and never in a loss.
INTERNAL_FUNCTIONS = frozenset(
    {"d", "partial", "grad", "jacobian", "jvp", "hess", "hvp", "argmin", "argmax"}
)

# The function that each attribute of `np` or `numpy` denotes. np.dot and np.linalg.norm have
# their own rules, because they differ from `dot` and `norm` on matrices.
NUMPY_FUNCTIONS = {
    **{
        name: each.name
        for each in FUNCTIONS.values()
        for name in (each.numpy_name, each.array_api_name)
        if name and each.numpy_name
    },
    **{each.numpy_spelling: each.spelling for each in OPERATIONS if each.numpy_spelling},
    **{name: name for name in ("eye", "tri", "ones", "zeros", "transpose", "diff", "arange")},
    "absolute": "abs",
    "identity": "eye",
    "maximum": "max",
    "minimum": "min",
    "dot": "np.dot",
    "matmul": "np.dot",
    "linalg.norm": "np.linalg.norm",
    **COMPOSITE_NUMPY_FUNCTIONS,
}


def find_operation(spelling: str, shape: Shape) -> type[Operation]:
    """Return the operation named `spelling`. The operand's `shape` selects among overloads."""
    overloads = (each for each in OPERATIONS if each.spelling == spelling)
    return max(overloads, key=lambda each: (" x " in each.operand) == shape.is_matrix)


def make_unknown_function_error(name: str, location: SourceLocation) -> DeriveError:
    known = sorted((RESERVED | SOFT_KEYWORDS) - ALIASES.keys())
    suggestions = get_close_matches(name.lower(), known, n=1, cutoff=0.7)
    hint = f"Write out its definition; or, for a product, write {name}*(...)."
    listing = fill(f"The functions are: {', '.join(known)}.", 90)
    hint = f"Did you mean {suggestions[0]}?" if suggestions else f"{hint}\n{listing}"
    return location.make_error(f"Unknown function `{name}`", hint)
