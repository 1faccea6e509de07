"""The int64 record that the kernels of one call share."""

from __future__ import annotations

import enum

ONE, ZERO = 0, 1
"""Cells of storage that hold the semiring's one and zero, for padded and dropped operands."""

DISMISSED = 8
"""As a context's `HALT`: the leader of its team goes on alone."""


class Field(enum.IntEnum):
    MEMORY = 0  # address of the storage
    PLANE = enum.auto()  # floats from one plane of storage to the next
    SCRATCH = enum.auto()  # floats from there to the room that shortcuts work in
    OWN = enum.auto()  # and to the room that this thread has for itself
    KEEP = enum.auto()  # all bits set if a posterior pass follows, and otherwise 0
    RANK = enum.auto()  # this thread's place in its team
    TEAM = enum.auto()  # the number of threads in the team
    BARRIER = enum.auto()  # address of the record that the team shares
    ARRIVALS = enum.auto()  # what its count of arrivals is once all have come as far as this thread
    LEFT = enum.auto()  # when this thread last left the barrier, in the processor's ticks
    WORKED = enum.auto()  # the ticks that it has spent between barriers
    WAITED = enum.auto()  # and at them
    YIELD = enum.auto()  # address of the system call that gives up the core
    PARAMETER = enum.auto()  # the semiring's
    FIRST = enum.auto()  # the sequences to run
    STOP = enum.auto()
    ALL_LENGTHS = enum.auto()  # address of int64[sequences, lengths], or 0 if all are as long as the tables
    SEQUENCE = enum.auto()
    FIRST_DRAW = enum.auto()  # the first phase runs once for each of these samples
    STOP_DRAW = enum.auto()
    DRAW = enum.auto()
    START = enum.auto()  # frames before this sequence, where sequences are concatenated
    SHIFT = enum.auto()  # a float: what centring has taken out of this sequence's scores
    SHIFT_REST = enum.auto()  # a float: what rounding has taken out of that
    FIRST_CHOICE = enum.auto()  # where the choices of this sequence start
    RECORDED = enum.auto()  # where the next choice goes
    STATUS = enum.auto()
    STEPS = enum.auto()  # how many have been run, for the progress bar
    ALL_STEPS = enum.auto()  # and how many there will be, if a team runs them
    HALT = enum.auto()  # once it is set, every kernel gives up and storage holds rubbish
    LENGTHS = enum.auto()  # this sequence's lengths follow, then the bounds of a stretch, then the ports


class Port(enum.IntEnum):
    """How kernels find one of the caller's arrays. The context ends with the `id` of each array."""

    ARRAY = 0  # which entry of the context
    PER_DRAW = enum.auto()  # 1 if it has a first axis over the samples, before those below
    SKIP = enum.auto()  # 1 if its first axis is not the grid's
    PER_SEQUENCE = enum.auto()  # 1 if that axis runs over the sequences
    PER_FRAME = enum.auto()  # 1 if the sequences lie one after another along its first axis


DATA, RANK, SHAPE, STRIDES = (object.__basicsize__ // 8 + k for k in range(4))
"""Fields of a NumPy array, in words from its `id`. They are part of NumPy's binary interface.

Reading them in the kernel saves a microsecond for each array, which is what a short sequence takes.
"""


class Status(enum.IntFlag):
    BAD_VALUE = enum.auto()
    OVERFLOW = enum.auto()
