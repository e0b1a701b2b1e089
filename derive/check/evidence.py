"""The result of a passed check."""

from dataclasses import dataclass

from derive.expr import Dimension


@dataclass(frozen=True)
class Evidence:
    method: str
    error: float = 0.0  # the largest relative difference found
    tolerance: float = 0.0
    digits: int = 0  # of the arithmetic; 0 where it is exact
    points: int = 0
    sizes: tuple[tuple[tuple[Dimension, int], ...], ...] = ()  # each distinct choice that was used

    def __str__(self) -> str:
        if not self.digits:
            sizes = ", ".join(f"{size} = {n}" for choice in self.sizes for size, n in choice)
            return f"{self.method} at {sizes}" if sizes else self.method
        points = f"{self.points} point{'s' * (self.points != 1)}"
        return f"{self.method} at {points}, {self.digits} digits, error {self.error:.0e}".replace(
            "0e+00", "0"
        )
