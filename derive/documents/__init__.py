"""Derivations laid out as documents, and a writer for each format."""

from derive.documents.blocks import Math
from derive.documents.composition import Derivation, build_report, build_statement
from derive.documents.document import Document

__all__ = ["Derivation", "Document", "Math", "build_report", "build_statement"]
