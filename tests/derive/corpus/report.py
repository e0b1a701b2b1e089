"""Prints a corpus's failures: `python -m tests.derive.corpus.report CORPUS [SUBSTRING...]`."""

import sys
from collections import Counter

from derive import DeriveError
from tests.derive.corpus.comparison import MisreadError, check_case, load_cases


def report_outcomes(corpus, *substrings):
    counts = Counter()
    for case in load_cases(corpus):
        if substrings and not any(text in f"{case.name} {case.formula}" for text in substrings):
            continue
        outcome = "correct"
        try:
            check_case(case)
        except Exception as error:
            outcome = "refused" if isinstance(error, DeriveError) else "internal error"
            outcome = "MISREAD" if isinstance(error, MisreadError) else outcome
            cause = str(error).partition("\n")[0][:200]
            print(f"{outcome}: {case.formula}\n    {type(error).__name__}: {cause}", flush=True)
        counts[outcome] += 1
    print(dict(counts))


if __name__ == "__main__":
    report_outcomes(*sys.argv[1:])
