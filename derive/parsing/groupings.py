"""The rewrites for an operator whose operand is ambiguous, as in `\\log a/b` or `A^2'`."""

from derive.expr.errors import Rewrite
from derive.parsing.source_location import SourceLocation
from derive.parsing.source_ranges import (
    enclose_range,
    find_closing_bracket,
    find_end,
    find_start,
    replace_match,
    skip_space_backward,
)
from derive.parsing.syntax import Syntax


def suggest_arguments(function: str, first: Syntax, following: SourceLocation) -> list[Rewrite]:
    """For `\\log p (1 - p)` and `\\log a/b`. `following` is the doubtful factor or the `/`."""
    start = find_start(first)
    narrow = enclose_range(start, skip_space_backward(following))
    wide = enclose_range(start, find_end(following, stop_at_product=True))
    return [
        Rewrite(f"The argument of {function} ends before this", narrow),
        Rewrite(f"The argument of {function} includes this", wide),
    ]


def suggest_product_orders(entrywise: Syntax, product: Syntax) -> list[Rewrite]:
    """For `A \\odot BC`, where `product` is `BC`."""
    start = find_start(product)
    first_end = skip_space_backward(find_start(product.args[1]))
    return [
        Rewrite("The matrix product comes first", enclose_range(start, find_end(start, True))),
        Rewrite(
            "The entrywise product comes first", enclose_range(find_start(entrywise), first_end)
        ),
    ]


def suggest_transposed_power(power: Syntax, transpose: Syntax) -> list[Rewrite]:
    """For `A^2'`. A scalar is its own transpose, so transposing the exponent does nothing."""
    return [
        Rewrite("The transpose of the power", enclose_range(find_start(power), transpose.location)),
        Rewrite("The power alone", replace_match(transpose.location, r"'|\.T|ᵀ", "")),
    ]


def suggest_logarithm_powers(power: Syntax) -> list[Rewrite]:
    """For `\\log(a)^2`."""
    logarithm = power.args[0].location
    has_braces = power.location.is_at("^{")
    end = find_closing_bracket(power.location) if has_braces else None
    exponent = r"(\^\s*(?:-?[0-9]+|\\[A-Za-z]+|.)|[⁰¹²³⁴-⁹]+)"
    closing = (end.make_edit(0, ")"),) if end else replace_match(power.location, exponent, r"\1)")
    opening = replace_match(logarithm, r"(\\[a-z]+(?:\{(?:log|ln)\})?)", r"\1(")
    return [
        Rewrite("The power of the logarithm", enclose_range(logarithm, power.location)),
        Rewrite("The logarithm of the power", opening + closing),
    ]


def suggest_power_of_t(transpose: Syntax) -> list[Rewrite]:
    """For `a^T`, where `a` and `T` are numbers."""
    pattern = r"\^(?:T|\{T\})"
    power = r"^{1 \\cdot T}" if transpose.location.is_at("^{") else "^(T)"
    return [
        Rewrite("The power T", replace_match(transpose.location, pattern, power)),
        Rewrite("The transpose", replace_match(transpose.location, pattern, "'")),
    ]


def suggest_matrix_dots(call: Syntax) -> list[Rewrite]:
    """For `dot(A, B)` of matrices."""
    arguments_end = find_closing_bracket(call.location)
    inner = (
        *replace_match(call.location, r"dot\s*\(", "⟨"),
        arguments_end._replace(offset=arguments_end.offset - 1).make_edit(1, "⟩"),
    )
    return [
        Rewrite("The matrix product", replace_match(call.location, "dot", "np.dot")),
        Rewrite("The sum of the products of entries", inner),
    ]


def suggest_vector_dots(call: Syntax) -> list[Rewrite]:
    """For `np.dot(a, b.T)` of vectors."""
    if not call.location.is_at("n"):
        return []
    start = find_start(call.args[1])
    transposition = enclose_range(start, find_end(start), "(", ")'")
    outer = replace_match(call.location, r"\w+\.dot", "np.outer")
    return [
        Rewrite("The inner product", transposition),
        Rewrite("The outer product", outer + transposition),
    ]


def suggest_sigma_meanings(name: Syntax) -> list[Rewrite]:
    """For `sigma(z)`."""
    pattern = r"(\\?sigma|σ)"
    return [
        Rewrite("The sigmoid", replace_match(name.location, pattern, "sigmoid")),
        Rewrite("A product with sigma", replace_match(name.location, pattern, r"\1*")),
    ]


def suggest_norm_scripts(number: SourceLocation) -> list[Rewrite]:
    """For `‖x‖2`, and `‖x‖22`, which is how `‖x‖₂²` is pasted."""
    spellings = [
        ("A subscript and a power", r"([12])(2)(?![0-9])", r"_\1^\2"),
        ("A power", r"([2-9])(?![0-9])", r"^\1"),
        ("The order of the norm", r"([0-9])(?![0-9])", r"_\1"),
        ("A factor", r"([0-9])", r"*\1"),
    ]
    return [Rewrite(name, replace_match(number, *rest)) for name, *rest in spellings]


def suggest_bar_meanings(bars: Syntax) -> list[Rewrite]:
    """For `sum(|A|)` of a square matrix."""
    start, bar = find_start(bars), r"(?:\\(?:left|right)\s*)?(?:\||\\[lr]?vert)"
    space = " " if start.text[: start.offset][-1:].isalnum() else ""
    closing = replace_match(find_end(find_start(bars.args[0])), r"\s*" + bar, ")")
    return [
        Rewrite(description, replace_match(start, bar, f"{space}{function}(") + closing)
        for description, function in (("Absolute values", "abs"), ("The determinant", "det"))
    ]
