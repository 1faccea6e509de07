"""Systems of linear inequalities over integers, by Fourier-Motzkin elimination.

Every answer is conservative: a system that is called empty has no solution, and a projection may hold more
points than the exact one, but never fewer.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from hyperdp.graph.symbolic.affine import Affine, Axis, Extreme, Opaque, Size, affine
from hyperdp.graph.symbolic.formulas import Formula, formula

System = list[Affine]
"""A conjunction of inequalities: each entry is at least 0."""

_Row = tuple[tuple[int, ...], int]
"""The coefficients and the constant of one inequality."""

_MOST_INEQUALITIES, _MOST_CASES = 200, 2000


def within(axes: Iterable[Axis]) -> System:
    """The inequalities that keep each axis within its bounds."""
    return [
        x for axis in axes for x in (*(axis - a for a in axis.starts), *(b - axis - 1 for b in axis.stops))
    ]


def equal(x: Affine, y: Affine | int) -> System:
    return [x - y, y - x]


def atoms_of(system: Iterable[Affine]) -> list[Affine]:
    return list(dict.fromkeys(atom for x in system for atom in x.terms))


def with_facts(system: System) -> System:
    """Add the known bounds on the system's atoms: the least of a size, the range of a lookup, and so on."""
    known, waiting, system = set(), atoms_of(system), list(system)
    while waiting:
        if (atom := waiting.pop()) not in known:
            known.add(atom)
            facts = atom.facts() if isinstance(atom, Opaque) else []
            system += [atom - atom.least] if isinstance(atom, Size) else facts
            waiting += atoms_of(facts)
    return system


def is_empty(system: System) -> bool:
    system = with_facts(system)
    return eliminated(system, atoms_of(system)) is None


def implies(system: System, x: Affine) -> bool:
    return is_empty([*system, -x - 1])


def eliminated(system: System, unknowns: Sequence[Affine]) -> System | None:
    """Project out `unknowns`, leaving a system over the other atoms. None if it has no solution."""
    others = set(unknowns)
    atoms = [*(atom for atom in atoms_of(system) if atom not in others), *unknowns]
    kept = len(atoms) - len(unknowns)
    rows = tuple([(tuple([x.terms.get(atom, 0) for atom in atoms]), x.constant) for x in system])
    if (left := _projected(rows, len(atoms), kept)) is None:
        return None
    return [Affine(constant, dict(zip(atoms, coefficients, strict=True))) for coefficients, constant in left]


@functools.lru_cache(maxsize=4096)
def _projected(rows: Sequence[_Row], columns: int, kept: int) -> list[_Row] | None:
    """Project onto the first `kept` columns. Cached, since a recurrence is analysed several times."""
    for column in reversed(range(kept - 1, columns)):
        tightest: dict[tuple[int, ...], int] = {}
        for coefficients, constant in rows:
            divisor = math.gcd(*coefficients)
            if not divisor and constant < 0:
                return None
            if divisor:
                key = coefficients if divisor == 1 else tuple([c // divisor for c in coefficients])
                tightest[key] = min(constant // divisor, tightest.get(key, constant // divisor))
        if column < kept or len(tightest) > _MOST_INEQUALITIES:
            break
        lower = [row for row in tightest.items() if row[0][column] > 0]
        upper = [row for row in tightest.items() if row[0][column] < 0]
        rows = [row for row in tightest.items() if not row[0][column]]
        for (a, first), (b, second) in itertools.product(lower, upper):
            p, q = -b[column], a[column]
            rows.append((tuple([p * x + q * y for x, y in zip(a, b, strict=True)]), p * first + q * second))
    return [row for row in tightest.items() if not any(row[0][kept:])]


def is_covered(points: System, pieces: list[System], cases: Iterator[int]) -> bool:
    """Whether `points` lies in the union of `pieces`. `cases` counts the splits, to cap exponential time."""
    if is_empty(points):
        return True
    if not pieces:
        return False
    piece, others = pieces[0], pieces[1:]
    if is_empty(points + piece):
        return is_covered(points, others, cases)
    return next(cases) < _MOST_CASES and all(
        is_covered([*points, *piece[:k], -piece[k] - 1], others, cases) for k in range(len(piece))
    )


def solved(zeros: System, unknowns: Iterable[Affine]) -> tuple[dict[Affine, Affine], System]:
    """Solve the equations `zeros` for each unknown with a coefficient of ±1. Also returns the unused ones."""
    solutions: dict[Affine, Affine] = {}
    for unknown in unknowns:
        for zero in zeros:
            rest = zero - unknown * (sign := zero.terms.get(unknown, 0))
            if abs(sign) == 1 and not rest.uses(unknown):
                value = {unknown: rest * -sign}
                solutions = {name: x.substitute(value) for name, x in solutions.items()} | value
                zeros = [other.substitute(value) for other in zeros if other is not zero]
                break
    return solutions, zeros


def axis_of(system: System, unknown: Affine, name: str) -> Axis | None:
    """The range of `unknown` that the system allows, in terms of the other atoms. None if it is unbounded."""
    starts, stops = [], []
    for x in system:
        factor = x.terms.get(unknown, 0)
        rest = x - unknown * factor
        quotient = rest if abs(factor) <= 1 else affine(formula(rest) // abs(factor))
        if factor > 0:
            starts.append(-quotient)
        elif factor < 0:
            stops.append(quotient + 1)
    if not (starts and stops):
        return None
    return Axis(Extreme(False, tuple(starts)), Extreme(True, tuple(stops)), name=name)


def is_linear(condition: Formula) -> bool:
    """Whether a condition only compares affine expressions of axes and sizes, and so reads no memory."""
    allowed = ("number", "index", "<", "<=", ">", ">=", "==", "!=", "and", "or", "not")
    return all(node.op in allowed and node.kind != "real" for node in condition.nodes) and not any(
        isinstance(atom, Opaque) for atom in atoms_of(condition.indices())
    )
