"""The shape of a stage: all that a kernel is specialised to.

Sizes, strides and offsets are `Slot`s that the kernel reads at run time, so charts that differ
only in those share their compiled code.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from hyperdp.graph.symbolic.formulas import Formula
from hyperdp.jit.memory import Kind

RUN_PLANES = 3
"""The scratch of a running product has room for weights of this many planes."""

STEP = "t"

SLACK = 64
"""Floats before and after each part of storage, for the lanes that overrun it."""


class Slot(NamedTuple):
    """A position in the kernel's array of numbers. The start of a part of memory is followed by its size."""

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
    """`constant + sum(coefficient * atom)`. An atom is a loop's name, a length's number, or looked up."""

    constant: Number
    terms: tuple[tuple[Number, str | int | Fetch | Computed], ...] = ()
    grid: Slot | None = None
    """In the checked mode, the part of storage that an address must lie in."""

    def uses(self, name: str) -> bool:
        return any(atom.at.uses(name) if isinstance(atom, tuple) else atom == name for _, atom in self.terms)

    def stride(self, name: str | None) -> int | None:
        """0 if it stands still along a loop, 1 if it walks through neighbours, and None otherwise."""
        if name is None or not self.uses(name):
            return 0
        rest = Form(0, tuple(term for term in self.terms if term != (1, name)))
        return None if rest.uses(name) else 1


class Loop(NamedTuple):
    """From the greatest of `starts` to the least of `stops`."""

    name: str
    starts: tuple[Form, ...]
    stops: tuple[Form, ...]

    @property
    def bounds(self) -> tuple[Form, ...]:
        return self.starts + self.stops


class Entry(NamedTuple):
    """Where a formula finds an input's value. A real one's results gather at `label`."""

    at: Form
    label: Form

    def uses(self, name: str) -> bool:
        return self.at.uses(name)


class Pick(NamedTuple):
    """When a best path uses this entry of a grid, its last coordinate is written to a port."""

    port: Slot
    row: tuple[Form, ...]
    column: Form


class Factor(NamedTuple):
    at: Form
    is_item: bool
    pick: Pick | None = None
    score: Formula | None = None
    """If it is computed. `at` is then no address, and only tells which loops it uses."""


class Sum(NamedTuple):
    """A clause: `common` times the sum over `loops` of `varying` times the running product.

    It applies where `when` holds, and each alternative where `each` holds. `origin` is a row of
    `Derivations` for it.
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


class Dense(NamedTuple):
    """The one sum is a vector times a reused table. `vector` is its place among the varying factors.

    A small table is one tile each way. A recurrent one is small, and its vector is the block's own heads
    of the step before. Tiles count vectors: of sources, and of heads in the table's counts.
    """

    vector: int
    is_small: bool
    is_recurrent: bool
    is_shared: bool
    source_width: int
    source_tile: int
    count_tile: int
    stride: Slot
    # Scratch, and last each thread's own.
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

    `ring` is a power of two with room for the positions within reach.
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
    """A rule. Its heads are `loops` and then `lane`, which runs `width` at a time, `tile` vectors together.

    With no `lane`, the lanes run over each sum's last loop. `whole` says that the lanes beyond the
    last head are padding, so that a store needs no mask. It lies within the loops of `nest`, which run in
    order and which its neighbours may share, and it sets only the heads for which `when` holds.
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


class StageShape(NamedTuple):
    step: Loop
    blocks: tuple[Block, ...]

    @property
    def is_shared(self) -> bool:
        """Whether a team of threads may run it together."""
        return any(isinstance(block.shortcut, Dense) and block.shortcut.is_shared for block in self.blocks)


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
