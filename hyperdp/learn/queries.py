"""The queries of a fitted model, on one part of the data."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph.rows import Ids
from hyperdp.learn.data.parts import Part, counting_from
from hyperdp.learn.em.parameters import Parameters
from hyperdp.models.segmented import Segmented


@dataclasses.dataclass(frozen=True)
class Queries:
    """A snapshot of a model, so a lazy answer does not change if the model is fitted again."""

    parameters: Parameters
    classes: NDArray[Any] | None

    @property
    def state_names(self) -> list[Any] | None:
        return None if self.classes is None or self.classes.dtype.kind in "iu" else self.classes.tolist()

    def named(self, states: Ids) -> NDArray[Any]:
        return states if self.classes is None else self.classes[states]

    def posterior(self, part: Part) -> Segmented:
        emission, lengths = np.empty((0, self.parameters.sizes["initial"])), part.observations.lengths
        if len(part.observations.values):
            evidence = part.encoded(self.parameters.emissions)
            emission, lengths = self.parameters.emission(evidence), evidence.lengths
        return self.parameters.distribution(emission, lengths, self.state_names)

    def posteriors(self, part: Part) -> list[Segmented]:
        batch = self.posterior(part)
        return [batch[k] for k in range(len(part.observations.sizes))]

    def states(self, part: Part) -> Any:
        return part.observations.laid_out(self.named(self._ask(part, lambda x: x.best().states)))

    def probabilities(self, part: Part) -> Any:
        return part.observations.laid_out(self._ask(part, lambda x: x.marginals("emission").emission))

    def score(self, part: Part) -> float:
        score = float(np.sum(self._ask(part, lambda x: x.log_partition())))
        if score == -np.inf:
            self.parameters.refuse_far_frames(part.encoded(self.parameters.emissions))
        return score

    def score_and_frames(self, part: Part) -> tuple[float, int]:
        return self.score(part), part.observations.count_observed()

    def _ask(self, part: Part, query: Callable[[Segmented], Any]) -> Any:
        try:
            with counting_from(part.observations.first):
                return query(self.posterior(part))
        except (InputError, NoPathError) as error:
            failure = error
        self.parameters.refuse_far_frames(part.encoded(self.parameters.emissions))
        raise failure
