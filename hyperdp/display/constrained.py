"""The picture of a constrained model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hyperdp.display.core.options import named_paths, names_of, require_single, states_of
from hyperdp.errors import InputError
from hyperdp.models.constraints.constrained import Constrained
from hyperdp.models.core.distribution import picture


@picture.register(Constrained)
def constrained_picture(
    model: Constrained,
    *,
    states: Sequence[object] | None = None,
    paths: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """The lattice of the product with the automaton: a state may have a row for each automaton node."""
    require_single(model)
    T, N = model.tables["emission"].shape
    names = names_of("states", model.state_names if states is None else states, N, range(N))
    if paths is not None:
        states_of(named_paths(model, paths, "path"), T, N)
        paths = {name: model.codec.expand(model.batch, path) for name, path in paths.items()}
        for name in (name for name, path in paths.items() if not path.feasible):
            raise InputError(f"paths[{name!r}] breaks the constraint; draw it on model.free")
    return picture(model.expanded(), states=model.copy_names(list(names.values())), paths=paths, **options)
