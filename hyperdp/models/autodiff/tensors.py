"""Distributions whose tables are torch tensors or JAX arrays."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np

from hyperdp.errors import InputError
from hyperdp.models.autodiff import derivatives
from hyperdp.models.autodiff.calls import QueryCall
from hyperdp.models.core.structures import named, one_structure
from hyperdp.models.results import Marginals

Arguments = ParamSpec("Arguments")
Built = TypeVar("Built")
_KINDS = {"torch": "Tensor", "jax": "Array"}
_bridges: dict[str, Any] = {}  # `sys.modules` also holds one that another thread is still importing
_PLAIN = {np.ndarray, list, str, int, float, bool, type(None)}
_WITHOUT_GRADIENT = (
    *("count", "draw", "graph", "item_marginals", "kbest", "max_marginals"),
    *("min_risk", "sample", "state_names"),
)


def takes_tensors(**tables: str) -> Callable[[Callable[Arguments, Built]], Callable[Arguments, Built]]:
    """Lets a model's constructor take tensors. `tables` names the table of an argument, where they differ."""

    def decorate(build: Callable[Arguments, Built]) -> Callable[Arguments, Built]:
        bind = inspect.signature(build).bind

        @functools.wraps(build)
        def constructor(*args: Any, **options: Any) -> Any:
            bridge = bridge_for(*args, *options.values())
            if bridge is None:
                return build(*args, **options)
            return Differentiable(bridge, build, bind(*args, **options).arguments, tables)

        return constructor

    return decorate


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


def with_lengths_apart(
    build: Callable[..., Any], arguments: Mapping[str, Any]
) -> tuple[Callable[..., Any], Mapping[str, Any]]:
    """The same call with one argument for each entry of a dict of `lengths`, since each may be a tensor."""
    if not isinstance(lengths := arguments.get("lengths"), Mapping):
        return build, arguments
    keys = {name: f"lengths[{name!r}]" for name in lengths}

    def rebuild(**given: Any) -> Any:
        named = {name: given.pop(key) for name, key in keys.items()}
        return build(**given, lengths=named)

    others = {key: value for key, value in arguments.items() if key != "lengths"}
    return rebuild, others | {key: lengths[name] for name, key in keys.items()}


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

    def __repr__(self) -> str:
        return f"Decoded({self.structure!r})"


def _kept(value: Any) -> Any:
    """A copy of what the caller may refill before the backward pass reads it again."""
    if isinstance(value, list):
        return [*map(_kept, value)]
    return value.copy() if hasattr(value, "shape") and hasattr(value, "copy") else value


def _native(values: Any) -> Any:
    """Neither library reads another byte order, and torch no negative stride."""
    array = np.asarray(values)
    return array.astype(array.dtype.newbyteorder("="), order="C")


def _eager(method: Callable[..., Built]) -> Callable[..., Built]:
    """Keeps a compiler that traces Python out of the engine."""
    return functools.wraps(method)(
        lambda self, *args, **options: self._bridge.eagerly(method, self, *args, **options)
    )


class Differentiable:
    """A distribution whose queries give tensors with gradients. Each builds the model anew."""

    def __init__(
        self, bridge: Any, build: Callable[..., Any], arguments: Mapping[str, Any], tables: Mapping[str, str]
    ) -> None:
        self._bridge, self._build, self._tables = bridge, build, tables
        self._arguments = {key: self._stacked(key, x) for key, x in arguments.items()}

    @property
    def batched(self) -> bool:
        return bool(self._template().batched)

    @_eager
    def log_partition(self) -> Any:
        return self._value(derivatives.LogPartition)

    def loss(self) -> Any:
        """Minus the log partition, as in CTC."""
        return 0.0 - self.log_partition()

    @_eager
    def log_prob(self, structure: Any = None, *, states: Any = None, segments: Any = None) -> Any:
        form, structure = one_structure(structure, states, segments)
        structure = structure.structure if isinstance(structure, Decoded) else structure
        return self._value(derivatives.LogProb, structure=self._stacked("structure", structure), form=form)

    @_eager
    def entropy(self, *, on_empty: str = "raise") -> Any:
        return self._value(derivatives.Entropy, on_empty=on_empty)

    @_eager
    def best(self, *, on_empty: str = "raise") -> Decoded:
        structure = self.numpy().best(on_empty=on_empty) if self._is_concrete else None
        known = None if structure is None else np.array(structure.score)
        return Decoded(self._value(derivatives.BestScore, on_empty=on_empty, score=known), structure)

    @_eager
    def marginals(self, *names: str, on_empty: str = "raise") -> Marginals:
        model = self._template()
        tables = {name: model._as_given(name, x) for name, x in model._given.items()}
        dense = {name: x.shape for name, x in tables.items() if isinstance(x, np.ndarray)}
        for name in set(names) - dense.keys():
            raise InputError(f"no dense table is named {name!r}; there are: {', '.join(dense)}")
        names = names or tuple(dense)
        found = self._run(
            derivatives.LogPartition,
            {"on_empty": on_empty},
            lambda: [dense[x] for x in names],
            "marginals",
            names,
        )
        feasible = True if on_empty == "raise" else self.log_partition() > -np.inf
        return Marginals(dict(zip(names, found, strict=True)), feasible)

    @_eager
    def numpy(self) -> Any:
        """The same distribution on NumPy arrays, with every query and no gradient."""
        if not self._is_concrete:
            raise InputError("this query needs concrete tables, and cannot run under jit, vmap or func.grad")
        return self._template()

    def then(self, change: Callable[[Any], Any]) -> Differentiable:
        """The distribution that `change` makes of this one."""
        return Differentiable(
            self._bridge, lambda **x: change(self._build(**x)), self._arguments, self._tables
        )

    def __getattr__(self, name: str) -> Any:
        if name not in _WITHOUT_GRADIENT:
            raise AttributeError(
                f"a distribution over tensors has no {name}; .numpy() has each query, without gradients"
            )
        found = getattr(self.numpy(), name)
        return functools.partial(self._bridge.eagerly, found) if inspect.ismethod(found) else found

    def __getitem__(self, sequence: int) -> NoReturn:
        raise InputError("a distribution over tensors cannot be indexed: index its tables, or its .numpy()")

    def __repr__(self) -> str:
        shapes = (f"{k}: {tuple(x.shape)}" for k, x in self._arguments.items() if self._bridge.holds(x))
        return f"Differentiable({', '.join(shapes)})"

    @property
    def _is_concrete(self) -> bool:
        return all(
            self._bridge.concrete(x) is not None for x in self._arguments.values() if self._bridge.holds(x)
        )

    def _stacked(self, key: str, value: Any) -> Any:
        """A list of tensors as one, so that it keeps its gradient. Ragged integers stay a list."""
        if not isinstance(value, list | tuple):
            return value
        parts = [self._stacked(key, part) for part in value]
        if not (tensors := [*filter(self._bridge.holds, parts)]):
            return value
        if len({tuple(np.shape(part)) for part in parts}) == 1:
            return self._bridge.stack([x if self._bridge.holds(x) else _native(x) for x in parts], tensors[0])
        if any(map(self._bridge.is_floating, tensors)):
            raise InputError(f"{key} is a list of tensors that differ in shape; pad them, and pass lengths")
        return value

    def _stand_in(self, key: str, value: Any) -> Any:
        """A tensor's values, or if it is being traced, valid ones of its shape."""
        if not self._bridge.holds(value):
            return value
        if (array := self._bridge.concrete(value)) is not None:
            return array
        score = 0.25 if self._arguments.get("space") == "probability" else -1.0
        whole = int(key != "target" or self._arguments.get("blank") != 1)
        if key == "structure":  # only its shape is read, so it must not pass for rows of states by its values
            score = whole = -1
        return np.full(tuple(value.shape), score if self._bridge.is_floating(value) else whole)

    def _template(self) -> Any:
        return self._build(**{key: self._stand_in(key, x) for key, x in self._arguments.items()})

    def _value(self, query: type[derivatives.LogPartition], **options: Any) -> Any:
        def shapes() -> list[tuple[int, ...]]:
            if (lengths := self._arguments.get("lengths")) is not None:
                return [(len(lengths),)]
            model = self._template()
            if "structure" in options:
                structure = self._stand_in("structure", options["structure"])
                model = model._laid_out_for(named(options["form"], structure))
            return [(model._batch.count,) if model.batched else ()]

        return self._run(query, options, shapes)[0]

    def _run(self, query: type[derivatives.LogPartition], options: dict[str, Any], *rest: Any) -> Any:
        tensors = {key: x for key, x in {**self._arguments, **options}.items() if self._bridge.holds(x)}
        tables = {
            k: self._tables.get(key, key)
            for k, (key, x) in enumerate(tensors.items())
            if self._bridge.is_floating(x) and key not in ("structure", "lengths")
        }
        build = functools.partial(
            self._build, **{k: _kept(x) for k, x in self._arguments.items() if k not in tensors}
        )
        fixed = {key: _kept(x) for key, x in options.items() if key not in tensors}
        return self._bridge.apply(
            QueryCall(build, tuple(tensors), tables, query, fixed, *rest), list(tensors.values())
        )
