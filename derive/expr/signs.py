"""Sets of possible signs, and their arithmetic. A curvature is the sign of a second derivative."""

from functools import reduce

Sign = frozenset[int]  # the members of {-1, 0, 1} that cannot be ruled out

POSITIVE, NEGATIVE, NULL = frozenset([1]), frozenset([-1]), frozenset([0])
NONNEGATIVE, NONPOSITIVE, NONZERO = POSITIVE | NULL, NEGATIVE | NULL, POSITIVE | NEGATIVE
ANY = NONZERO | NULL
CONVEX, CONCAVE, AFFINE = NONNEGATIVE, NONPOSITIVE, NULL


def multiply_signs(*signs: Sign) -> Sign:
    return reduce(lambda a, b: frozenset(x * y for x in a for y in b), signs, POSITIVE)


def add_signs(*signs: Sign) -> Sign:
    def add_pair(a: Sign, b: Sign) -> Sign:
        pairs = [(x, y) for x in a for y in b]
        return ANY if any(x * y < 0 for x, y in pairs) else frozenset(x or y for x, y in pairs)

    return reduce(add_pair, signs, NULL)


def accumulate_sign(sign: Sign) -> Sign:
    """Return the sign of a sum of any positive number of terms that each have `sign`."""
    return add_signs(sign, sign)
