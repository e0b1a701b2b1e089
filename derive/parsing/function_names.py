"""The names of the functions that the parser composes from registered operations."""

_COMPOSITE_WORDS = (
    "binom colsum eigmin expm1 factorial gelu indicator kron log10 log2 log_softmax logaddexp "
    "logit maximum minimum outer prod square std var vec"
)
COMPOSITE_FUNCTIONS = frozenset(_COMPOSITE_WORDS.split())

_NUMPY_WORDS = "expm1 kron log10 log2 logaddexp outer prod square std var where"
COMPOSITE_NUMPY_FUNCTIONS = {
    **{name: name for name in _NUMPY_WORDS.split()},
    "clip": "np.clip",
    # np.max(a, 0) reduces axis 0, whereas max(a, 0) compares entry by entry.
    **dict.fromkeys(["max", "amax"], "np.max"),
    **dict.fromkeys(["min", "amin"], "np.min"),
}
