"""The context: an int64 array of run-time state that all the kernels of one call share."""

from __future__ import annotations

import enum

ONE, ZERO = 0, 1
"""Cells of storage that hold the semiring's one and zero, for padded and dropped operands."""

DISMISSED = 8
"""A value of `Field.HALT`: this thread stops, and the leader of its team continues alone."""


class Field(enum.IntEnum):
    """The offsets of a context's fields."""

    MEMORY = 0  # address of the storage
    PLANE = enum.auto()  # floats from one plane of storage to the next
    SCRATCH = enum.auto()  # offset, in floats, of the faster methods' scratch memory
    OWN = enum.auto()  # offset, in floats, of this thread's private scratch
    KEEP = enum.auto()  # all bits set if a posterior pass follows, and otherwise 0
    WANTED = enum.auto()  # a bit for each table whose marginals the caller wants
    RANK = enum.auto()  # this thread's index in its team
    TEAM = enum.auto()  # the number of threads in the team
    BARRIER = enum.auto()  # address of the team's `Barrier`
    ARRIVALS = enum.auto()  # the barrier's count once every member has arrived
    LEFT = enum.auto()  # when this thread last left the barrier, in the processor's ticks
    WORKED = enum.auto()  # the ticks that it has spent between barriers
    WAITED = enum.auto()  # the ticks that it has spent waiting at barriers
    UNTIMED = enum.auto()  # the steps that were run before those two were counted
    YIELD = enum.auto()  # address of the system call that gives up the core
    PARAMETER = enum.auto()  # `Semiring.parameter`
    FIRST = enum.auto()  # run the sequences from FIRST up to STOP
    STOP = enum.auto()
    ALL_LENGTHS = enum.auto()  # address of int64[sequences, lengths], or 0 if all are as long as the tables
    SEQUENCE = enum.auto()
    FIRST_DRAW = enum.auto()  # the first phase runs once for each of these samples
    STOP_DRAW = enum.auto()
    DRAW = enum.auto()
    START = enum.auto()  # frames before this sequence, where sequences are concatenated
    SHIFT = enum.auto()  # a float: the sum of the offsets subtracted from this sequence's scores
    SHIFT_REST = enum.auto()  # a float: the rounding error of SHIFT
    FIRST_CHOICE = enum.auto()  # where the choices of this sequence start
    RECORDED = enum.auto()  # where the next choice goes
    COLUMN = enum.auto()  # of the item that a backtrace marked last, in a chart with a `Cone`
    REVISITS = enum.auto()  # how often a backtrace has reached an item that was marked already
    STATUS = enum.auto()
    STEPS = enum.auto()  # steps run so far, for the progress bar
    ALL_STEPS = enum.auto()  # the total number of steps, if a team runs them
    HALT = enum.auto()  # once set, every kernel exits, and storage is left undefined
    LENGTHS = enum.auto()  # this sequence's lengths follow, then the bounds of a stretch, then the ports


class Port(enum.IntEnum):
    """The fields that describe one of the caller's arrays. The context ends with the `id` of each array."""

    ARRAY = 0  # the offset in the context of the array's `id`
    PER_DRAW = enum.auto()  # 1 if it has a first axis over the samples, before those below
    SKIP = enum.auto()  # 1 if it has a batch axis before the grid's axes
    PER_SEQUENCE = enum.auto()  # 1 if that axis runs over the sequences
    PER_FRAME = enum.auto()  # 1 if the sequences lie one after another along its first axis


DATA, RANK, SHAPE, STRIDES = (object.__basicsize__ // 8 + k for k in range(4))
"""Fields of a NumPy array, in words from its `id`. They are part of NumPy's binary interface.

Reading them in the kernel saves a microsecond for each array, which is what a short sequence takes.
"""


class Status(enum.IntFlag):
    BAD_VALUE = enum.auto()
    OVERFLOW = enum.auto()
    INEXACT = enum.auto()  # a narrow semiring would lose a digit, so the pass has stopped
