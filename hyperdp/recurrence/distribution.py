"""What a call of a recurrence returns, on arrays and on tensors."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hyperdp.autodiff.tensors import Tensors
from hyperdp.errors import NoPathError
from hyperdp.models.core.codec import Codec
from hyperdp.models.core.distribution import Distribution
from hyperdp.models.core.spaces import Negation
from hyperdp.passes.runtime.batch import Batch
from hyperdp.recurrence.arguments import stacked
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers

Listed = Mapping[str, list[tuple[int, ...]]]
"""For each argument that was a list of arrays, their shapes."""


class RecurrenceCodec(Codec):
    """Results are paths. The marginals of an argument that was a list are a list."""

    def __init__(self, name: str, listed: Listed) -> None:
        self.name, self.listed = name, listed

    def failure(self, batch: Batch, tables: Arrays, sequence: int | None) -> NoPathError:
        graph = batch.bound(0)
        if graph.is_small and not graph.listing.may_have(10**6):
            return super().failure(batch, tables, sequence)
        which = "no path exists" if sequence is None else f"sequence {sequence} has no path"
        return NoPathError(f"{which}: nothing reaches the result of {self.name}", sequence)

    def decode_table(self, name: str, values: NDArray[Any]) -> Any:
        return _unpadded(self.listed, name, values)

    def encode_table(self, name: str, features: Any, shape: tuple[int, ...]) -> Floats:
        if name in self.listed and isinstance(features, list | tuple):
            parts = zip(features, self.listed[name], strict=True)
            features = stacked([np.broadcast_to(as_numbers(name, x), own) for x, own in parts], shape[1:])
        return super().encode_table(name, features, shape)


class RecurrenceDistribution(Distribution[Any]):
    """The structures of a recurrence, each in proportion to exp(score), or to exp(-cost)."""

    codec: RecurrenceCodec

    def __init__(self, name: str, batch: Batch, tables: Arrays, is_cost: bool, listed: Listed) -> None:
        given = {k: np.array(x) if k in batch.inputs else x for k, x in tables.items()}
        super().__init__(batch, given, codec=RecurrenceCodec(name, listed))
        if is_cost:
            self.to_scores = Negation()
        self.forbid_unread_faults()

    @property
    def name(self) -> str:
        """Of the function."""
        return (self.tensors.template() if self.tensors else self).codec.name

    def check(self) -> Self:
        """Raises if the recurrence is wrong for these sizes and inputs. Every query does so first."""
        _ = self.numpy().batch.may_guess
        return self

    def select(self, sequence: int) -> RecurrenceDistribution:
        tables = self.batch.select(self.given, sequence)
        return RecurrenceDistribution(self.name, self.batch.alone(sequence), tables, self.is_cost, {})

    def __repr__(self) -> str:
        return self.name + super().__repr__().removeprefix(type(self).__name__)


@dataclasses.dataclass
class ListedTensors(Tensors):
    """Lists of tensors were padded into one, so their marginals are cut apart again."""

    listed: Listed = dataclasses.field(default_factory=dict)

    def marginals(self, names: tuple[str, ...], on_empty: str) -> tuple[dict[str, Any], Any]:
        tables, feasible = super().marginals(names, on_empty)
        return {name: _unpadded(self.listed, name, x) for name, x in tables.items()}, feasible


def _unpadded(listed: Listed, name: str, table: Any) -> Any:
    if name not in listed:
        return table
    return [table[(k, *map(slice, shape))] for k, shape in enumerate(listed[name])]
