"""The shape of a stage: all that a kernel is specialised to.

Sizes, strides and offsets are `Slot`s that the kernel reads at run time, so charts that differ
only in those share their compiled code.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple, TypeAlias

from hyperdp.graph.symbolic.formulas import Formula
from hyperdp.jit.memory import Kind

RUN_PLANES = 3
"""The scratch of a running product has room for weights of this many planes."""

STEP = "t"

SLACK = 64
"""Floats of padding before and after each part of storage, for SIMD accesses that overrun it."""


class Slot(NamedTuple):
    """An index into the kernel's run-time numbers. For a range of memory, the next slot holds its size."""

    slot: int


Number: TypeAlias = int | Slot


class Fetch(NamedTuple):
    """An entry of the integer vector whose address is in `vector`."""

    vector: Slot
    kind: Kind
    at: Form


class Computed(NamedTuple):
    """A formula with a `Form` for each index, an `Entry` for each read and a `Loop` for each sum."""

    at: Formula


class Form(NamedTuple):
    """A lowered affine expression, `constant + sum(coefficient * atom)`.

    An atom is a loop's name, the number of a length in the context, a `Fetch` or a `Computed`.
    """

    constant: Number
    terms: tuple[tuple[Number, str | int | Fetch | Computed], ...] = ()
    grid: Slot | None = None
    """In the checked mode, the part of storage that an address must lie in."""

    def uses(self, name: str) -> bool:
        return any(atom.at.uses(name) if isinstance(atom, tuple) else atom == name for _, atom in self.terms)

    def stride(self, name: str | None) -> int | None:
        """The stride along a loop: 0 if it is invariant, 1 if it is contiguous, and None otherwise."""
        if name is None or not self.uses(name):
            return 0
        rest = Form(0, tuple(term for term in self.terms if term != (1, name)))
        return None if rest.uses(name) else 1

    def step(self, name: str | None) -> list[Number] | None:
        """The coefficients of a loop, which add up to the stride; None if a lookup depends on the loop."""
        rest = Form(0, tuple(term for term in self.terms if term[1] != name))
        return None if name is None or rest.uses(name) else [c for c, atom in self.terms if atom == name]


class Loop(NamedTuple):
    """From the greatest of `starts` to the least of `stops`."""

    name: str
    starts: tuple[Form, ...]
    stops: tuple[Form, ...]

    @property
    def bounds(self) -> tuple[Form, ...]:
        return self.starts + self.stops


class Entry(NamedTuple):
    """Where a formula reads an input. For a real table, derivatives accumulate at `label`."""

    at: Form
    label: Form
    table: int | None

    @property
    def forms(self) -> tuple[Form, ...]:
        return (self.at,)

    def uses(self, name: str) -> bool:
        return self.at.uses(name)


class InPlaceEntry(NamedTuple):
    """An entry of a table that is read from the caller's array, with a form for each coordinate."""

    port: Slot
    kind: Kind
    forms: tuple[Form, ...]

    def uses(self, name: str) -> bool:
        return any(x.uses(name) for x in self.forms)


class Pick(NamedTuple):
    """An output of decoding: when a path uses this entry, its last coordinate is written to `port[row]`."""

    port: Slot
    row: tuple[Form, ...]
    column: Form


class Factor(NamedTuple):
    """A tail, a label or a computed score, by its address in storage."""

    at: Form
    is_item: bool
    pick: Pick | None = None
    score: Formula | None = None
    """The formula of a computed score. `at` is then not an address, and only tells which loops it uses."""
    column: Form | None = None
    """Of an item in a chart with a `Cone`."""
    table: int | None = None
    """The number of a label's table, for `Field.WANTED`."""


class Sum(NamedTuple):
    """A lowered clause: `common` times the sum over `loops` of `varying` times the running product.

    It applies where `when` holds, and each alternative where `each` holds. `origin` computes an alternative's
    row of `Derivations.choices`.
    """

    loops: tuple[Loop, ...]
    common: tuple[Factor, ...]
    varying: tuple[Factor, ...]
    running: tuple[Factor, ...]
    scratch: Slot | None = None
    """With `running`: room for one vector per alternative."""
    origin: tuple[Form, ...] = ()
    when: tuple[Formula, ...] = ()
    each: tuple[Formula, ...] = ()
    is_ragged: bool = False
    """Whether an inner loop's bounds depend on an outer one, so that no single test tells if it is empty."""


class Dense(NamedTuple):
    """A block whose one sum is a vector times a reused table.

    `vector` is the vector's index among the varying factors. A small table fits one tile in each direction. A
    recurrent one is small, and its vector is the block's own heads from the previous step. `source_tile` and
    `count_tile` are in SIMD vectors: of sources, and of heads in the table's expected counts.
    """

    vector: int
    is_small: bool
    is_recurrent: bool
    is_shared: bool
    source_width: int
    source_tile: int
    count_tile: int
    stride: Slot
    # Scratch memory. Only `own` is private to each thread.
    target_bands: Slot | None
    source_bands: Slot | None
    tops: Slot
    forward: Slot
    plain: Slot
    choices: Slot
    backward: Slot
    counts: Slot
    own: Slot


class Sliding(NamedTuple):
    """Sum number `clause` runs over segments of up to `longest` positions, taken `chunk` at a time.

    `ring` is the size of the ring buffers: a power of two with room for every position that a segment can
    reach.
    """

    clause: int
    chunk: int
    longest: Slot
    ring: Slot
    rows: Slot
    chunk_count: Slot
    # Scratch: four tables of `rows` vectors for each vector of heads, and the chunks.
    later: Slot
    recent: Slot
    floats: Slot
    counts: Slot
    chunks: Slot


class Window(NamedTuple):
    """The one alternative is a running product of `length` positions, from the step `first_full` on."""

    length: Slot
    first_full: Slot
    products: Slot


class Block(NamedTuple):
    """A lowered rule. Its heads run over `loops`, then `lane`, in tiles of `tile` vectors of `width` lanes.

    With no `lane`, each sum's last loop is vectorised instead. `whole` says that the lanes beyond the last
    head are padding, so that a store needs no mask. `nest` holds the sequential loops around the block, which
    its neighbours may share. It sets only the heads for which `when` holds. `is_long` says that the number of
    lanes varies, and so may be large. If it `is_wide`, a team shares them in the inside pass.
    """

    head: Factor
    loops: tuple[Loop, ...]
    lane: Loop | None
    width: int
    tile: int
    whole: bool
    sums: tuple[Sum, ...]
    shortcut: Dense | Sliding | Window | None = None
    nest: tuple[Loop, ...] = ()
    when: tuple[Formula, ...] = ()
    is_long: bool = False
    is_wide: bool = False

    @property
    def shared(self) -> tuple[Factor, ...]:
        """The factors with which each of several plain alternatives ends, as in `max(a, b, c) + score`."""
        if len(self.sums) < 2 or any(x.loops or x.when for x in self.sums):
            return ()
        ends = zip(*(reversed(x.common) for x in self.sums), strict=False)
        alike = itertools.takewhile(lambda x: len(set(x)) == 1, ends)  # `==` of formulas is a formula
        return tuple(x[0] for x in alike)[::-1]

    def without_shared(self) -> list[Sum]:
        count = len(self.shared)
        return [x._replace(common=x.common[:-count]) if count else x for x in self.sums]


class StageShape(NamedTuple):
    step: Loop
    blocks: tuple[Block, ...]

    @property
    def is_shared(self) -> bool:
        """Whether a team of threads may run it together."""
        return any(isinstance(block.shortcut, Dense) and block.shortcut.is_shared for block in self.blocks)

    @property
    def is_shared_inside(self) -> bool:
        return self.is_shared or any(block.is_wide for block in self.blocks)


class Transfer(NamedTuple):
    """A copy between a caller's array and a grid in storage.

    `order` lists the grid's axes from outermost to innermost in storage.
    """

    port: Slot
    loops: tuple[Loop, ...]
    order: tuple[int, ...]
    at: Form
    width: int
    whole: bool
