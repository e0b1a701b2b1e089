"""Rules that move constant factors across an inner product, to isolate the differential.

Each side is an inner product: g*e, g'*e or tr(G'*E). Here E and e contain the differential.
"""

from derive.rules.rule import Rule, collect_operation_rules

_ARRAYS = "G, A, E: m x n"

# These only move brackets or rename an operation, so they produce no derivation step.
REGROUPING = (
    Rule("sign", "tr(G'*(-E)) = tr((-G)'*E)", _ARRAYS),
    Rule("scalar factor", "tr(G'*(c*E)) = tr((c*G)'*E)", f"{_ARRAYS}; c: scalar", "c"),
    Rule("scalar divisor", "tr(G'*(E/c)) = tr((G/c)'*E)", f"{_ARRAYS}; c: scalar", "c"),
    Rule("scalar differential", "tr(G'*(e*A)) = tr(G'*A)*e", f"{_ARRAYS}; e: scalar", "A"),
    Rule("left factor", "tr(G'*(A*E)) = tr((A'*G)'*E)", "G: m x n; A: m x k; E: k x n", "A"),
    *collect_operation_rules("regrouping"),
)

ISOLATION = (
    Rule(
        "cyclic property of the trace",
        "tr(G'*(E*B)) = tr((B*G')*E)",
        "G: m x n; E: m x k; B: k x n",
        "B",
    ),
    Rule("a trace equals that of the transpose", "tr(G'*E') = tr(G*E)", "G: n x m; E: m x n"),
    Rule("move an entrywise factor across", "g'*(a.*e) = (a.*g)'*e", "g, a, e: n", "a"),
    Rule("move an entrywise factor across", "tr(G'*(A.*E)) = tr((A.*G)'*E)", _ARRAYS, "A"),
    Rule("move an entrywise divisor across", "g'*(e./a) = (g./a)'*e", "g, a, e: n", "a"),
    Rule("move an entrywise divisor across", "tr(G'*(E./A)) = tr((G./A)'*E)", _ARRAYS, "A"),
    *collect_operation_rules("moving"),
)
