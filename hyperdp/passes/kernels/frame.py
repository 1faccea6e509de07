"""The int64 record that the kernels of one call share."""

from __future__ import annotations

import enum

ONE, ZERO = 0, 1
"""Cells of storage that hold the semiring's one and zero, for padded and dropped operands."""


class Field(enum.IntEnum):
    MEMORY = 0  # address of the storage
    PLANE = enum.auto()  # floats from one plane of storage to the next
    SCRATCH = enum.auto()  # address of the room that shortcuts work in
    OWN = enum.auto()  # address of the part of that which each thread has for itself
    KEEP = enum.auto()  # all bits set if a posterior pass follows, and otherwise 0
    RANK = enum.auto()  # this thread's place in its team
    TEAM = enum.auto()  # the number of threads in the team
    COUNTER = enum.auto()  # address of the team's count of arrivals
    ARRIVALS = enum.auto()  # what that count is once all have come as far as this thread
    YIELD = enum.auto()  # address of the system call that gives up the core
    PARAMETER = enum.auto()  # the semiring's
    FIRST = enum.auto()  # the sequences to run
    STOP = enum.auto()
    ALL_LENGTHS = enum.auto()  # address of int64[sequences, lengths], or 0 if all are as long as the tables
    SEQUENCE = enum.auto()
    START = enum.auto()  # frames before this sequence, where sequences are concatenated
    SHIFT = enum.auto()  # a float: what centring has taken out of this sequence's scores
    TOTALS = enum.auto()  # address of one row of results for each sequence
    CHOICES = enum.auto()  # address of int64[items, 2], for the best path
    FIRST_CHOICE = enum.auto()  # where the choices of this sequence start
    RECORDED = enum.auto()  # where the next choice goes
    STATUS = enum.auto()
    LENGTHS = enum.auto()  # this sequence's lengths follow, and then the ports


class Port(enum.IntEnum):
    """A caller's array within the frame. Strides count bytes."""

    ADDRESS = 0
    PER_SEQUENCE = enum.auto()
    PER_FRAME = enum.auto()
    STRIDES = enum.auto()  # one follows for each axis


class Status(enum.IntFlag):
    BAD_VALUE = enum.auto()
    OVERFLOW = enum.auto()
