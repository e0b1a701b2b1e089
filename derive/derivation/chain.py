"""Recording a run of equal expressions as checked steps."""

from dataclasses import replace

from derive.check import Checker
from derive.derivation.steps import Step
from derive.expr import CheckError, DeriveError, Expr
from derive.simplify import estimate_cost

MAX_LINE_TOKENS = 50_000


class Chain:
    """`subject = ... = current`. Every step is checked before it is recorded."""

    def __init__(self, checker: Checker, subject: Expr | None, start: Expr) -> None:
        self.checker, self.subject, self.current = checker, subject, start
        self._steps: list[Step] = []
        self._pending_substeps: list[Step] = []

    def add_substep(self, rule: str, after: Expr, reason: str = "") -> None:
        """Record a small rewrite, which becomes a substep of the next line."""
        if after is self.current:
            return
        if estimate_cost(after) > MAX_LINE_TOKENS:
            raise DeriveError(
                f"A line of this derivation would run past {MAX_LINE_TOKENS:,} tokens. "
                "Derive the formula in parts."
            )
        try:
            evidence = self.checker.check_equal(self.current, after)
        except CheckError as error:
            raise CheckError(f"The step '{rule}' failed its check. {error}") from None
        self._pending_substeps.append(
            Step(rule, self.current, after, evidence, self.subject, reason)
        )
        self.current = after

    def add_step(self, rule: str, after: Expr, reason: str = "") -> None:
        """Record a rewrite that ends a line."""
        self.add_substep(rule, after, reason)
        self.end_line(rule, reason)

    def end_line(self, rule: str, reason: str = "") -> None:
        """Combine the pending substeps, if there are any, into one step."""
        substeps, self._pending_substeps = self._pending_substeps, []
        if len(substeps) == 1:
            self._steps.append(replace(substeps[0], rule=rule, reason=reason))
        elif substeps and substeps[0].before is not self.current:
            before = substeps[0].before
            evidence = self.checker.check_equal(before, self.current)
            line = Step(rule, before, self.current, evidence, self.subject, reason, tuple(substeps))
            self._steps.append(line)

    def get_steps(self) -> list[Step]:
        """Return the steps so far. Pending substeps form a last step, named after the first."""
        if self._pending_substeps:
            self.end_line(self._pending_substeps[0].rule, self._pending_substeps[0].reason)
        return list(self._steps)
