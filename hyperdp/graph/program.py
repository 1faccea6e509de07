"""A finished chart, before its sizes are bound."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hyperdp.errors import ChartError
from hyperdp.graph.grids import Inputs, Space, Table, sizes_of, tables_of
from hyperdp.graph.rows import Ids, vector_of
from hyperdp.graph.rules import BY_ID, Operand, Placed, Rule, Stage, placed
from hyperdp.graph.symbolic.affine import Affine, Length, Size, affine
from hyperdp.graph.symbolic.formulas import Formula, Term

_INCIDENTAL = ("serial", "where", "key", "_hash", "nodes")


def _spelled(value: Any, seen: dict[int, int]) -> Iterator[bytes]:
    """A canonical serialisation, for hashing. Serial numbers, source lines and caches are left out."""
    if isinstance(value, np.ndarray):
        yield from (repr((value.dtype, value.shape)).encode(), value.tobytes())
    elif isinstance(value, tuple | list | dict):
        yield b"(%d" % len(value)
        for part in value.items() if isinstance(value, dict) else value:
            yield from _spelled(part, seen)
    elif not hasattr(value, "__dict__"):
        yield ascii(value).encode()
    elif id(value) in seen:
        yield b"#%d" % seen[id(value)]
    else:
        seen[id(value)] = len(seen)
        yield from _spelled({name: x for name, x in vars(value).items() if name not in _INCIDENTAL}, seen)


@dataclass(frozen=True, eq=False)
class Program:
    """Stages over spaces of items, labels and integer inputs. `root` is None for the last node.

    `public` maps internal item ids to the user's, and `names` holds a name for each item. `scalars` may hold
    sizes that are not the extent of any grid. With `has_gaps`, an item that is never set weighs zero;
    without, reading one is an error.
    """

    items: Space
    labels: Space
    stages: tuple[Stage, ...]
    root: Operand | None
    public: Ids | None = None
    inputs: Space = field(default_factory=Inputs)
    scalars: tuple[Size, ...] = ()
    has_gaps: bool = False
    names: Sequence[Any] | None = None
    memo: dict[Any, Any] = field(default_factory=dict, init=False)
    """Cached analyses of this program that do not depend on its sizes."""
    plans: dict[Any, Any] = field(default_factory=dict, init=False)
    """Cached `Plan` objects, by sizes."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Plans hold addresses within this process, so they are not pickled."""
        return Program, (*self._parts, self.names)

    def is_like(self, other: Program) -> bool:
        """Whether it is the same program, perhaps as another process has built or received it."""
        return self is other or self.digest == other.digest

    @property
    def _parts(self) -> tuple[Any, ...]:
        return (
            self.items,
            self.labels,
            self.stages,
            self.root,
            self.public,
            self.inputs,
            self.scalars,
            self.has_gaps,
        )

    @functools.cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(b" ".join(_spelled(self._parts, {}))).digest()

    @functools.cached_property
    def sizes(self) -> tuple[Size, ...]:
        extents = sizes_of(self.labels) + sizes_of(self.inputs) + sizes_of(self.items)
        return tuple(dict.fromkeys([*extents, *self.scalars]))

    @functools.cached_property
    def lengths(self) -> tuple[Length, ...]:
        return tuple(size for size in self.sizes if isinstance(size, Length))

    @functools.cached_property
    def skips_empty(self) -> bool:
        """Whether a sequence with a length of 0 is not run."""
        return all(size.least for size in self.sizes)

    @functools.cached_property
    def tables(self) -> dict[str, Table]:
        """The grids of labels, and then of integer inputs."""
        return tables_of(self.labels) | tables_of(self.inputs)

    @property
    def rules(self) -> Iterator[Rule]:
        return (rule for stage in self.stages for rule in stage.rules)

    @functools.cached_property
    def clauses(self) -> list[Placed]:
        return list(placed(self.stages))

    @functools.cached_property
    def atoms(self) -> set[Affine]:
        """The atoms of every index and bound, including those nested in other atoms."""
        found, waiting = set[Affine](), list(self.expressions())
        while waiting:
            for atom in waiting.pop().terms.keys() - found:
                found.add(atom)
                waiting += atom.formula.indices() if isinstance(atom, Term) else []
        return found

    @functools.cached_property
    def subformulas(self) -> list[Formula]:
        """Every part of every formula, those within indices too."""
        terms = [atom.formula for atom in self.atoms if isinstance(atom, Term)]
        return [
            node for x in (*terms, *(x for rule in self.rules for x in rule.formulas)) for node in x.nodes
        ]

    @functools.cached_property
    def is_general(self) -> bool:
        """Whether it uses formulas, inputs, nested repeats, gaps or empty sequences."""
        has_more = self.has_gaps or not self.skips_empty or bool(tables_of(self.inputs))
        return has_more or any(rule.loops for rule in self.rules) or bool(self.subformulas)

    @functools.cached_property
    def is_quadratic(self) -> bool:
        """Whether some grid has several axes that grow with the lengths."""
        shapes = (x.shape for x in (*tables_of(self.items).values(), *self.tables.values()))
        return any(sum(any(map(affine(x).uses, self.lengths)) for x in shape) > 1 for shape in shapes)

    @functools.cached_property
    def has_scores(self) -> bool:
        """Whether kernels compute any scores."""
        return any(clause.scores for rule in self.rules for clause in rule.clauses)

    @functools.cached_property
    def read(self) -> tuple[str, ...]:
        """The names of the integer inputs, and of the tables that formulas read."""
        names = {node.args[0].grid for node in self.subformulas if node.op == "read"}
        return (*tables_of(self.inputs), *(name for name in tables_of(self.labels) if name in names))

    @functools.cached_property
    def deciding(self) -> tuple[str, ...]:
        """The arrays in `read` that determine which edges exist and which entries they read."""
        tests = [x for node in self.subformulas if node.kind != "real" for x in node.nodes if x.op == "read"]
        names = {*tables_of(self.inputs), *(x.args[0].grid for x in tests)}
        return tuple(name for name in self.read if name in names)

    @functools.cached_property
    def scored(self) -> frozenset[str]:
        """The tables that computed scores read."""
        nodes = (node for at in self.clauses for score in at.clause.scores for node in score.nodes)
        return frozenset(x.args[0].grid for x in nodes if x.op == "read" and x.kind == "real")

    @functools.cached_property
    def plain(self) -> tuple[str, ...]:
        """The tables whose entries are weights themselves: all but those that only formulas read."""
        if not self.read:
            return tuple(tables_of(self.labels))
        used = {x.grid for rule in self.rules for c in rule.clauses for x in c.labels + c.running}
        for x in (c for rule in self.rules for c in rule.clauses if rule.head.grid == BY_ID):
            ids = [vector_of(label) for label in x.labels + x.running]
            used |= {t.name for t in tables_of(self.labels).values() if any(t.holds(y).any() for y in ids)}
        return tuple(name for name in tables_of(self.labels) if name in used or name not in self.read)

    def expressions(self) -> Iterator[Affine]:
        """Every bound and index. The bounds of an axis come before its uses."""
        for stage in self.stages:
            yield from stage.step.bounds
            yield from (x for rule in stage.rules for x in rule.expressions())
        yield from self.root.index if self.root else ()

    def require_own_inputs(self) -> None:
        for name in tables_of(self.inputs).keys() & tables_of(self.labels).keys():
            raise ChartError(f"{name} names both a grid of labels and an integer input")
        for node in self.subformulas if self.is_general else ():
            noun, space = ("inputs", self.inputs) if node.kind == "whole" else ("labels", self.labels)
            if node.op == "read":
                table = tables_of(space).get(node.args[0].grid)
                if table is None or len(table.shape) != len(node.args[0].index):
                    raise ChartError(f"{node} is not among this chart's {noun}")

    def sizes_in_rules(self) -> set[Size]:
        return {size for x in self.expressions() for size in x.variables() if isinstance(size, Size)}
