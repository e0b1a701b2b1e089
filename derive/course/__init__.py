"""Lecture notes on linear regression, with every formula derived and every number computed."""

from derive.course.notes import build_lecture_notes

__all__ = ["build_lecture_notes"]
