"""The integers that a kernel reads at run time: sizes, strides and offsets, each in a `Slot`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import NamedTuple

from hyperdp import jit
from hyperdp.graph.rules import Origin
from hyperdp.graph.symbolic.affine import Affine, Axis, Index, Lookup, affine
from hyperdp.graph.symbolic.formulas import Formula, Term
from hyperdp.graph.symbolic.ranges import Sizes
from hyperdp.passes.compile.layout import Layout
from hyperdp.passes.compile.places import Place
from hyperdp.passes.kernels.shapes import (
    Computed,
    Entry,
    Fetch,
    Form,
    Loop,
    Number,
    Slot,
)


class Environment(NamedTuple):
    """What all the kernels of a plan are lowered against.

    `variables` are the sizes that kernels read from the context.
    """

    layout: Layout
    sizes: Sizes
    variables: list[Affine]
    picks: tuple[str, ...]
    port: Callable[[str, str], int]
    shortcuts: bool
    clauses: dict[int, Origin]
    """The `Origin` of each clause, by `id`, for a program that was not reordered."""
    width: int
    """The number of columns in a row of choices."""


class Numbers:
    """The run-time integers of one kernel. Its methods lower expressions to forms that refer to them."""

    def __init__(self, environment: Environment) -> None:
        self.environment, self.sizes = environment, environment.sizes
        self.values: list[int] = []
        self._sums = itertools.count()
        self._ports: dict[tuple[str, str], Slot] = {}
        self.vectors: list[Index] = []  # kept alive, since `values` holds their addresses
        self.names: dict[Affine, str | int] = {length: k for k, length in enumerate(environment.variables)}

    def slot(self, value: int) -> Slot:
        """Add an integer. A term of an address may overflow int64, so it wraps round as in kernels."""
        self.values.append((value + 2**63) % 2**64 - 2**63)
        return Slot(len(self.values) - 1)

    def part(self, start: int, size: int) -> Slot:
        """Add the start and the size of a range of memory, in consecutive slots."""
        return (self.slot(start), self.slot(size))[0]

    def reserve(self, count: int, is_own: bool = False) -> Slot:
        """Allocate scratch memory: shared by a team, or with `is_own`, private to each thread."""
        layout = self.environment.layout
        return self.part((layout.own if is_own else layout.scratch).reserve(count), count)

    def address(self, place: Place, index: tuple[Affine, ...]) -> Form:
        form = self.form(place.address(index))
        return form._replace(grid=self.part(place.offset, place.size)) if jit.IS_CHECKED else form

    def port(self, role: str, name: str = "") -> Slot:
        if (role, name) not in self._ports:
            self._ports[role, name] = self.slot(self.environment.port(role, name))
        return self._ports[role, name]

    def form(self, expression: Affine | int, known_up_to: int = -1) -> Form:
        """Lower an expression. Coefficients of ±1, and constants from 0 to `known_up_to`, are compiled in."""
        x = affine(expression).substitute(self.sizes.fixed)
        constant: Number = x.constant if 0 <= x.constant <= known_up_to else self.slot(x.constant)
        return Form(
            constant, tuple((c if abs(c) == 1 else self.slot(c), self._atom(a)) for a, c in x.terms.items())
        )

    def loop(self, axis: Axis, name: str, known_up_to: int) -> Loop:
        self.names[axis] = name
        starts = tuple(self.form(bound, max(known_up_to, 0)) for bound in axis.starts)
        return Loop(name, starts, tuple(self.form(bound, known_up_to) for bound in axis.stops))

    def formula(self, found: Formula) -> Formula:
        layout = self.environment.layout

        def leaf(node: Formula) -> Formula:
            first = node.args[0]
            if node.op == "index":
                is_exact_as_float = max(map(abs, self.sizes.range_of(first))) < 2**52
                return Formula(node.op, (self.form(first, 0), is_exact_as_float), node.kind)
            if node.op == "sum":
                loop = self.loop(first, f"s{next(self._sums)}", 0)
                return Formula(node.op, (loop, self.formula(node.args[1])), node.kind)
            label = self.address(layout.labels[first.grid], first.index) if node.kind == "real" else Form(0)
            at = self.address(layout.inputs[first.grid], first.index)
            return Formula(node.op, (Entry(at, label, self.table_number(first.grid)),), node.kind)

        return found.mapped(leaf)

    def table_number(self, name: str) -> int | None:
        names = list(self.environment.layout.labels)
        return names.index(name) if name in names else None

    def _atom(self, atom: Affine) -> str | int | Fetch | Computed:
        if isinstance(atom, Term):
            return Computed(self.formula(atom.clipped))
        if not isinstance(atom, Lookup):
            return self.names[atom]
        vector = atom.index.values
        self.vectors.append(atom.index)
        return Fetch(
            self.part(vector.ctypes.data, len(vector)),
            "i32" if vector.itemsize == 4 else "i64",
            self.form(atom.at, 0),
        )
