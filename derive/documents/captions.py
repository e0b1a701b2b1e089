"""The caption of a step, which names everything that the step does."""

from derive.derivation.steps import Phrase, Step, join_with_and
from derive.expr import Apply, Div, Expr, Named, Number, Power


def build_caption(step: Step) -> str:
    """Return the rule and the reason of `step`, followed by any rewrite that they omit."""
    caption = step.reason
    if step.rule.lower() not in step.reason.lower():
        caption = Phrase(step.rule, ": ", step.reason) if step.reason else step.rule
    if "linearity" not in caption and any(each.rule == "linearity" for each in step.substeps):
        caption = Phrase(caption, "; linearity")
    if step.rule.startswith("chain rule") and (cancelled := _find_cancelled_denominators(step)):
        caption = Phrase(caption, "; cancel ", join_with_and(cancelled))
    if step.rule == "collect and factor":
        before, after = map(_list_function_names, (step.before, step.after))
        if eliminated := [name for name in before if name not in after]:
            caption = Phrase(caption, "; simplify, which eliminates ", join_with_and(eliminated))
    return caption


def _list_function_names(formula: Expr) -> list[str]:
    return list(dict.fromkeys(node.function for node in formula.walk() if isinstance(node, Apply)))


def _find_cancelled_denominators(step: Step) -> list[Expr]:
    """Return the named denominators of `step.before`, if `step.after` has no such denominator."""
    before, after = map(_list_named_denominators, (step.before, step.after))
    return [] if after else before


def _list_named_denominators(formula: Expr) -> list[Expr]:
    denominators: dict[Expr, None] = {}

    def collect_denominator(node: Expr) -> Expr | None:
        match node:
            case Div(_, denominator):
                denominators[denominator] = None
            case Power(base, Number(exponent)) if exponent < 0:
                denominators[base] = None
        return node if isinstance(node, Named) else None

    formula.transform(collect_denominator)
    return [each for each in denominators if any(isinstance(n, Named) for n in each.walk())]
