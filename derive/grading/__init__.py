"""Grading of an answer or a derivation: a verdict, a counterexample and the likely mistake."""

from derive.grading.verdict import Verdict
from derive.grading.working import grade_answer

__all__ = ["Verdict", "grade_answer"]
