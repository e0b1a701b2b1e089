"""The checked steps of a derivation, as data."""

from derive.derivation.chain import Chain
from derive.derivation.steps import Phrase, Step, join_with_and

__all__ = ["Chain", "Phrase", "Step", "join_with_and"]
