"""Opens the data that an estimator is given as parts, in memory or on Dask's workers."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.learn.data.labels import check_same_order, read_labels
from hyperdp.learn.data.observations import check_unambiguous, read_observations
from hyperdp.learn.data.parts import Part, Parts, Whole


def is_bag(X: Any) -> bool:
    """Whether X is a Dask bag, without importing Dask: if it is one, Dask is already loaded."""
    return isinstance(X, getattr(sys.modules.get("dask.bag"), "Bag", ()))


@contextlib.contextmanager
def opened(
    X: Any, y: Any, lengths: ArrayLike | None, columns: Sequence[Any] | None = None, *, to_fit: bool = False
) -> Iterator[Parts]:
    """X and y as parts. To fit, a bag is read once, and held by its workers until the block ends."""
    if y is not None and is_bag(X) != is_bag(y):
        raise InputError("only one of X and y is a Dask bag; y must be a bag exactly if X is one")
    if is_bag(X):
        from hyperdp.learn.dask import bags

        with bags.opened(X, y, lengths, columns, keep=to_fit) as parts:
            yield parts
    else:
        observations = read_observations(X, lengths, columns)
        if to_fit:
            check_unambiguous(X, observations)
            check_same_order(X, y)
        yield Whole(Part(observations) if y is None else Part(observations, *read_labels(y, observations)))
