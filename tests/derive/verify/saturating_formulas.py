"""Seeded random sums, products, quotients, powers and logs of saturating functions.

Every logarithm, denominator and base is positive by construction, so the domain is unrestricted.
"""

import re
from random import Random

DECLARATIONS = {
    "a": "scalar",
    "b": "scalar",
    "X": "m x n",
    "w": "n",
    "y": "m",
    "t": "m binary",
    "u": "m nonnegative",
}
# <argument> is affine or quadratic, <positive> is above 0, and <real> has any sign.
SCALAR_ARGUMENTS = ["a", "-a", "2*a", "a + 1", "a - b", "a*b", "b", "-a^2/2", "-(a - b)^2/2"]
VECTOR_ARGUMENTS = ["X*w", "-X*w", "X*w + b", "y.*(X*w)", "X*w - y", "-(X*w - y).^2/2"]
POSITIVE_LEAVES = [
    *("exp(<argument>)", "exp(<argument>)", "sigmoid(<argument>)", "1 - sigmoid(<argument>)"),
    *("cosh(<argument>)", "1 + tanh(<argument>)", "1 - tanh(<argument>).^2"),
    *("1 + erf(<argument>)", "1 - erf(<argument>)", "1 + exp(<argument>)", "softplus(<argument>)"),
]
POSITIVE_OPERATIONS = [
    *("<positive> + <positive>", "0.3*<positive> + 0.7*<positive>", "1 + <positive>"),
    *("<positive>.*<positive>", "<positive>./<positive>", "<positive>.^2", "<positive>.^1.5"),
    "sqrt(<positive>)",
]
REAL_LEAVES = ["tanh(<argument>)", "sinh(<argument>)", "erf(<argument>)", "<argument>"]
REAL_OPERATIONS = [
    *("log(<positive>)", "log(<positive>)", "log(<positive>)", "<positive>./<positive>"),
    *("<real> + <real>", "<real> - <real>", "<real>.*<positive>", "<real>./<positive>"),
    "<real>.^2",
]
REDUCTIONS = [
    *("sum(<real>)", "t'*<real>", "sum(u.*<real>)", "log(sum(<positive>))"),
    *("sum(<real>)/sum(<positive>)", "sum(u.^(1 + b^2).*<real>)"),
]


def generate_problem(seed, is_vector, depth=2):
    """The formula, `wrt` and `given` of a problem."""
    random = Random(seed)

    def expand(template, depth):
        def expand_placeholder(match):
            if match[1] == "argument":
                return f"({random.choice(VECTOR_ARGUMENTS if is_vector else SCALAR_ARGUMENTS)})"
            is_real = match[1] == "real"
            if depth == 0 or (not is_real and random.random() < 0.25):
                return f"({expand(random.choice(REAL_LEAVES if is_real else POSITIVE_LEAVES), 0)})"
            operation = random.choice(REAL_OPERATIONS if is_real else POSITIVE_OPERATIONS)
            return f"({expand(operation, depth - 1)})"

        return re.sub(r"<(\w+)>", expand_placeholder, template)

    formula = expand(random.choice(REDUCTIONS) if is_vector else "<real>", depth)
    if not is_vector:
        formula = re.sub(r"\.([*/^])", r"\1", formula)
    names = [name for name in DECLARATIONS if name in re.findall(r"\w+", formula)]
    variables = [name for name in names if name in "abw"]
    return formula, ", ".join(variables), "; ".join(f"{n}: {DECLARATIONS[n]}" for n in names)
