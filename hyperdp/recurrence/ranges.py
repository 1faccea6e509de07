"""Python's `range` as an axis, which always counts up by one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from hyperdp.errors import ChartError
from hyperdp.graph.symbolic.affine import Affine, Axis, Extreme, affine
from hyperdp.graph.symbolic.formulas import Formula, NotWhole, Quantity, apply, formula, whole


@dataclass(frozen=True, eq=False)
class Range:
    start: Formula
    stop: Formula
    step: Formula

    @classmethod
    def of(cls, *arguments: Quantity) -> Range:
        if not 1 <= len(arguments) <= 3:
            raise ChartError(f"range takes one to three arguments, not {len(arguments)}")
        start, stop, step = map(integer, (0, *arguments, 1) if len(arguments) == 1 else (*arguments, 1)[:3])
        if step.op == "number" and not step.args[0]:
            raise ChartError("the step of a range must not be 0")
        return cls(start, stop, step)

    @property
    def numbers(self) -> range | None:
        """The plain `range`, if the bounds and the step are constants; otherwise None."""
        parts = (self.start, self.stop, self.step)
        return range(*(x.args[0] for x in parts)) if all(x.op == "number" for x in parts) else None

    @property
    def count(self) -> Formula:
        """How many values it has, or a negative number for none."""
        if self.step.op == "number" and abs(self.step.args[0]) == 1:
            return (self.stop - self.start) * self.step
        return (self.stop - self.start + self.step - apply("where", self.step > 0, 1, -1)) // self.step

    def reversed(self) -> Range:
        if self.step.op == "number" and abs(self.step.args[0]) == 1:
            return Range(self.stop - self.step, self.start - self.step, -self.step)
        return Range(self.start + (self.count - 1) * self.step, self.start - self.step, -self.step)

    def axis(self, name: str, from_zero: bool) -> tuple[Axis, Formula, Formula]:
        """The axis, and the offset and the factor that turn its values into the range's."""
        sign = self.step.args[0] if self.step.op == "number" else None
        if from_zero or sign not in (1, -1):
            return Axis(Extreme(True, _options(self.count, "min")), name=name), self.start, self.step
        start, stop = (self.start, self.stop) if sign == 1 else (-self.start, -self.stop)
        bounds = Extreme(False, _options(start, "max")), Extreme(True, _options(stop, "min"))
        return Axis(*bounds, name=name if sign == 1 else f"-{name}"), formula(0), self.step


@dataclass(frozen=True, eq=False)
class Enumerated:
    over: Any
    start: Formula


@dataclass(frozen=True, eq=False)
class Zipped:
    parts: tuple[Any, ...]


def integer(value: Quantity) -> Formula:
    """The value as an index or a bound. Raises `NotWhole` if it reads an input that is taken to be real."""
    found = whole(value)
    if any(node.op == "read" and node.kind == "real" for node in found.nodes):
        raise NotWhole(found)
    return found


def _options(found: Formula, extreme: str) -> tuple[Affine, ...]:
    """Affine terms whose minimum or maximum, as `extreme` says, equals `found`."""
    other, args = "max" if extreme == "min" else "min", found.args
    if found.op == extreme:
        return _options(args[0], extreme) + _options(args[1], extreme)
    if found.op == "negative":
        return tuple(-x for x in _options(args[0], other))
    if found.op in ("+", "-"):
        seconds = _options(args[1] if found.op == "+" else -args[1], extreme)
        return tuple(x + y for x in _options(args[0], extreme) for y in seconds)
    return (affine(found),)
