"""Importing this module loads the grammar and the rules before a worker's first request."""

from derive.web.actions import Request, handle_request

for _formula in ("norm(X*w - y)^2", r"\sum_i \log(1 + e^{-y_i w^T x_i})"):
    for _action in ("describe", "derive", "code"):
        handle_request(Request(_action, _formula, "w"))
