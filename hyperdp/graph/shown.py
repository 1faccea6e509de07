"""The hook for notebook display. `hyperdp.display` fills it in, since lower layers cannot import that."""

from __future__ import annotations

import functools


class Shown:
    """Appears in a notebook as its `summary`."""

    def _repr_html_(self) -> str | None:
        return summary(self)


@functools.singledispatch
def summary(value: object) -> str | None:
    """HTML, or None to show the `repr`. `hyperdp.display` registers each kind, so that imports point down."""
    return None
