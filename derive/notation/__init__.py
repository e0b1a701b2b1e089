"""The public parser for formulas and declarations."""

from derive.parsing import parse, parse_given

__all__ = ["parse", "parse_given"]
