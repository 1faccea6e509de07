"""The arguments of a model that was given torch tensors or JAX arrays, and the queries on them."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from hyperdp.autodiff import derivatives
from hyperdp.autodiff.calls import MODEL, QueryCall
from hyperdp.errors import InputError

Tree = Mapping[Any, Any]
"""Arguments by name. One may be a dict in turn, as `lengths` may."""
Keys = tuple[Any, ...]
"""The way to one value of a tree."""
Query = type[derivatives.LogPartition]

_KINDS = {"torch": "Tensor", "jax": "Array"}
_bridges: dict[str, Any] = {}  # `sys.modules` also holds one that another thread is still importing
_PLAIN = {np.ndarray, list, str, int, float, bool, type(None)}


def bridge_for(*values: Any) -> Any:
    """The module that serves the first floating tensor among these, or None."""
    for value in values:
        if type(value) not in _PLAIN:
            for library, kind in _KINDS.items():
                if isinstance(value, getattr(sys.modules.get(library), kind, ())):
                    if library not in _bridges:
                        _bridges[library] = importlib.import_module(f"hyperdp.{library}.bridge")
                    if _bridges[library].is_floating(value):
                        return _bridges[library]
    return None


class Decoded:
    """A best structure whose `score` is a tensor. Under `jit` or `vmap` it has nothing else."""

    def __init__(self, score: Any, structure: Any) -> None:
        self.score, self.structure = score, structure

    def __getattr__(self, name: str) -> Any:
        if vars(self).get("structure") is None:
            raise AttributeError(
                f"best().{name} needs concrete tables; under jit or vmap there is only .score"
            )
        return getattr(self.structure, name)

    def __getitem__(self, sequence: int) -> Any:
        return self.structure[sequence]

    def __iter__(self) -> Iterator[Any]:
        yield from self.structure

    def __repr__(self) -> str:
        return f"Decoded({self.structure!r})"


def _eager(method: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps a compiler that traces Python out of the engine."""
    return functools.wraps(method)(
        lambda self, *args, **options: self.bridge.eagerly(method, self, *args, **options)
    )


@dataclasses.dataclass
class Tensors:
    """Each query calls `build(**arguments)` anew, with arrays in place of the tensors.

    `renamed` gives the table that an argument becomes, where the two names differ.
    """

    bridge: Any
    build: Callable[..., Any]
    arguments: Tree
    renamed: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self.arguments = _mapped(self._stacked, self.arguments)

    @_eager
    def value(self, query: Query, **options: Any) -> Any:
        """The tensor for a query that gives a number for each sequence or structure."""

        def shapes() -> list[tuple[int, ...]]:
            if not isinstance(lengths := self.arguments.get("lengths"), Mapping | None):
                return [(len(lengths),)]
            model = self.template()
            batch = model.batch
            if "structure" in options:
                structure = self._stand_in(("structure",), options["structure"])
                batch = model.batch_for(model.codec.named(options["form"], structure))
            return [(batch.count,) if batch.is_batched else ()]

        options = _mapped(self._stacked, options)
        return self._run(query, options, shapes)[0]

    @staticmethod
    def compare(query: Query, model: Any, other: Any, on_empty: str) -> Any:
        """`value` for a query of two models, of which one may be on arrays."""
        mine = model.tensors or Tensors(other.tensors.bridge, lambda: model, {})
        if (theirs := getattr(other, "tensors", None)) and theirs.bridge is not mine.bridge:
            raise InputError("one model has torch tensors and the other JAX arrays: call .numpy() on one")
        return mine.value(query, other=theirs or other, on_empty=on_empty)

    @_eager
    def best(self, on_empty: str) -> Decoded:
        structure = self.template().best(on_empty=on_empty) if self._is_concrete else None
        known = None if structure is None else np.array(structure.score)
        return Decoded(self.value(derivatives.BestScore, on_empty=on_empty, score=known), structure)

    @_eager
    def marginals(self, names: tuple[str, ...], on_empty: str) -> tuple[dict[str, Any], Any]:
        """The marginals by table, and which sequences have a path."""
        model = self.template()
        tables = {name: model.codec.decode_table(name, x) for name, x in model.given.items()}
        dense = {name: x.shape for name, x in tables.items() if isinstance(x, np.ndarray)}
        for name in set(names) - dense.keys():
            raise InputError(f"no dense table is named {name!r}; there are: {', '.join(dense)}")
        names, query = names or tuple(dense), derivatives.LogPartition
        found = self._run(
            query, {"on_empty": on_empty}, lambda: [dense[x] for x in names], "marginals", names
        )
        feasible = True if on_empty == "raise" else self.value(query) > -np.inf
        return dict(zip(names, found, strict=True)), feasible

    @_eager
    def numpy(self) -> Any:
        if not self._is_concrete:
            raise InputError("this query needs concrete tables, and cannot run under jit, vmap or func.grad")
        return self.template()

    def template(self) -> Any:
        """The model on the tensors' values, or while they are traced, on valid values of their shapes."""
        return self.build(**_mapped(self._stand_in, self.arguments))

    def then(self, change: Callable[[Any], Any]) -> Self:
        """The same arguments, for the model that `change` makes of this one."""
        return dataclasses.replace(self, build=lambda **arguments: change(self.build(**arguments)))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        tensors = ((keys[-1], x) for keys, x in _leaves(self.arguments) if self.bridge.holds(x))
        return {
            self.renamed.get(name, name): tuple(x.shape) for name, x in tensors if self.bridge.is_floating(x)
        }

    @property
    def _is_concrete(self) -> bool:
        tensors = (x for _, x in _leaves(self.arguments) if self.bridge.holds(x))
        return all(self.bridge.concrete(x) is not None for x in tensors)

    def _stacked(self, keys: Keys, value: Any) -> Any:
        """A list of tensors as one, so that it keeps its gradient. Ragged integers stay a list."""
        if not isinstance(value, list | tuple):
            return value
        parts = [self._stacked(keys, part) for part in value]
        if not (tensors := [*filter(self.bridge.holds, parts)]):
            return value
        if len({tuple(np.shape(part)) for part in parts}) == 1:
            return self.bridge.stack([x if self.bridge.holds(x) else _native(x) for x in parts], tensors[0])
        if any(map(self.bridge.is_floating, tensors)):
            raise InputError(
                f"{keys[-1]} is a list of tensors that differ in shape; pad them, and pass lengths"
            )
        return value

    def _stand_in(self, keys: Keys, value: Any) -> Any:
        if not self.bridge.holds(value):
            return value
        if (array := self.bridge.concrete(value)) is not None:
            return array
        score = 0.25 if self.arguments.get("space") == "probability" else -1.0
        whole = int(keys != ("target",) or self.arguments.get("blank") != 1)
        if keys == ("structure",):  # only its shape is read, so its values must not pass for states
            score = whole = -1
        return np.full(tuple(value.shape), score if self.bridge.is_floating(value) else whole)

    def _run(self, query: Query, options: Tree, *rest: Any) -> Any:
        models = {MODEL: self, **{name: x for name, x in options.items() if isinstance(x, Tensors)}}
        builds = {name: x.build for name, x in models.items()}
        tree = {**options, **{name: x.arguments for name, x in models.items()}}
        tensors = {keys: x for keys, x in _leaves(tree) if self.bridge.holds(x)}
        places, fixed = list(tensors), _mapped(lambda keys, x: None if keys in tensors else _kept(x), tree)

        def make(arrays: Any) -> derivatives.LogPartition:
            values = dict(zip(places, arrays, strict=False))
            given = _mapped(values.get, fixed)
            given |= {name: build(**given[name]) for name, build in builds.items()}
            return query(given.pop(MODEL), **given)

        tables = {
            k: (keys[0], models[keys[0]].renamed.get(keys[-1], keys[-1]) if keys[0] in models else keys[-1])
            for k, (keys, x) in enumerate(tensors.items())
            if self.bridge.is_floating(x) and keys[0] != "structure" and keys[1:2] != ("lengths",)
        }
        return self.bridge.apply(QueryCall(make, len(tensors), tables, *rest), list(tensors.values()))


def _leaves(tree: Tree, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*keys, key))
        else:
            yield (*keys, key), value


def _mapped(function: Callable[[Keys, Any], Any], tree: Tree, keys: Keys = ()) -> dict[Any, Any]:
    return {
        key: _mapped(function, x, (*keys, key)) if isinstance(x, Mapping) else function((*keys, key), x)
        for key, x in tree.items()
    }


def _kept(value: Any) -> Any:
    """A copy of what the caller may refill before the backward pass reads it again."""
    if isinstance(value, list):
        return [*map(_kept, value)]
    return value.copy() if hasattr(value, "shape") and hasattr(value, "copy") else value


def _native(values: Any) -> Any:
    """Neither library reads another byte order, and torch no negative stride."""
    array = np.asarray(values)
    return array.astype(array.dtype.newbyteorder("="), order="C")
