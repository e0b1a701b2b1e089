"""Formulas with many undeclared names, for timing shape inference."""

TERM_TEMPLATES = {
    "scalar weights": "beta{k}*norm(X{k}*w - y)^2",
    "quadratic forms": "gamma{k}*w'*A{k}*w",
    "indexed LaTeX terms": r"\sum_i (y_i - a_{{{k}}} - b_{{{k}}} w_i)^2",
}


def make_undeclared_formula(template, name_count):
    """Return a sum with `name_count` undeclared names besides w and y, and its variable."""
    return " + ".join(template.format(k=k) for k in range(1, name_count // 2 + 1)), "w"
