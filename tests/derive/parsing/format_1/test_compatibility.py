"""Format 1's texts keep their meaning, either unchanged or through `derive migrate`.

The `.jsonl` files were recorded with format 1's parser, and must never be regenerated with a later
one. `generated.jsonl` has texts drawn from a seeded grammar; `changes.jsonl` has the changes;
`unchanged.jsonl` has texts that resemble later constructs, such as `\\Phi` or a name `var`.
"""

import json
import re
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest

from derive import DeriveError, Problem
from derive.check import evaluate_reference
from derive.parsing.migration import migrate_text
from tests.derive.parsing.format_1.arguments import get_signature, make_arguments


def load_records(name):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return list(map(json.loads, lines))


CHANGES = load_records("changes.jsonl")
REFUSED_ROWS = {
    *("division", "matrix power", "lost superscript", "concatenated names", "scalar shift"),
    *("standard deviation", "several"),
}
# A word or a name has another meaning in these, so the file may not open at all.
RENAMED_ROWS = {"layer", "type word", "subscript name", "prose word", "double bars"}
# A text without one of these is not subject to any listed change.
POSSIBLE_CHANGE = re.compile(
    r"/2[mσ]|/[^*+-]*[ (²]|[)\]²]\s?[23]|\*\*|[AB]\^[23]|AS|\\qquad|\^i|\^\{\[|\\mu_"
    r"|\+ b\b|, sigma\)|(?:inv|det|\^-1|\^\{-1\}|\|).*A \+ |A \+ .*(?:\^-1|\^\{-1\})"
)


def has_recorded_meaning(text, record):
    objective = Problem.from_text(text).objective
    symbols = objective.scope.symbols
    if get_signature(symbols) != record["signature"]:
        return False
    loss = evaluate_reference(objective.formula, make_arguments(symbols), max_digits=60)
    return loss == pytest.approx(record["loss"], rel=1e-10, abs=1e-12)


def test_a_generated_text_keeps_its_meaning():
    for record in load_records("generated.jsonl"):
        text = record["text"]
        if POSSIBLE_CHANGE.search(text):
            text = migrate_text(text)
        assert has_recorded_meaning(text, record), record


def test_a_text_that_resembles_a_later_construct_keeps_its_meaning():
    for record in load_records("unchanged.jsonl"):
        assert has_recorded_meaning(record["text"], record), record


@pytest.mark.parametrize("record", CHANGES, ids=lambda record: record["row"])
def test_migration_restores_the_recorded_meaning_and_is_idempotent(record):
    migrated = migrate_text(record["text"])

    assert has_recorded_meaning(migrated, record), migrated
    assert migrate_text(migrated) == migrated


@pytest.mark.parametrize("record", CHANGES, ids=lambda record: record["row"])
def test_a_listed_change_is_refused_or_has_a_new_meaning(record):
    if record["row"] not in REFUSED_ROWS:
        with suppress(DeriveError) if record["row"] in RENAMED_ROWS else nullcontext():
            assert not has_recorded_meaning(record["text"], record)
        return
    with pytest.raises(DeriveError, match="derive migrate") as raised:
        Problem.from_text(record["text"])

    problems = [Problem(each.formula, given=each.given) for each in raised.value.suggestions]
    assert len(problems) >= (1 if record["row"] == "concatenated names" else 2)
    if record["row"] != "several":
        meanings = [has_recorded_meaning(each.objective.source, record) for each in problems]
        assert meanings.count(True) == 1
