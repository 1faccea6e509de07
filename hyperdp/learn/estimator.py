"""What `HMM` and `HSMM` share: scikit-learn's conventions, fitting and queries."""

from __future__ import annotations

import dataclasses
import math
import numbers
import os
from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError, TooLargeError, at_least
from hyperdp.learn.conventions import (
    Conventions,
    NotFittedError,
    generator,
    refuse_dropped_lengths,
    refuse_scored_padding,
    seed_of,
)
from hyperdp.learn.data.observations import read_observations
from hyperdp.learn.data.parts import Part, Parts, check_divisible
from hyperdp.learn.em import Report, data_summary
from hyperdp.learn.em.freedom import count_free, frozen_in
from hyperdp.learn.em.iteration import FitState, Search, Start, warn_about, winner
from hyperdp.learn.em.parameters import FAMILIES, Parameters
from hyperdp.learn.em.progress import progress_bar
from hyperdp.learn.em.review import Review
from hyperdp.learn.em.starts import Starts
from hyperdp.learn.families import Categorical, Emissions, durations_named, emissions_named
from hyperdp.learn.families.emissions import Numeric
from hyperdp.learn.named_states import as_dicts, unlabelled
from hyperdp.learn.online import decoder_of
from hyperdp.learn.opening import is_bag, opened
from hyperdp.learn.queries import Queries
from hyperdp.learn.storage import files
from hyperdp.learn.storage.checkpoints import Checkpoint
from hyperdp.limits import require_memory
from hyperdp.models.online.decoder import OnlineDecoder
from hyperdp.semirings.semiring import Floats

_MOST_STATES = 2**16


class Estimator(Conventions):
    """A model of sequences of observations. One whose parameters are all given needs no `fit`."""

    _learned: ClassVar[tuple[str, ...]]
    """The parameters that `fit` estimates, each into an attribute that ends in an underscore."""

    n_states: int | None
    frozen: Collection[str]
    smoothing: float | None
    n_init: int | None
    n_iter: int
    tol: float
    random_state: Any
    progress: bool | None

    initial_: Floats
    transition_: Floats
    emissions_: Emissions
    classes_: NDArray[Any]
    feature_names_in_: NDArray[Any]
    reports_: list[Report]

    def fit(
        self,
        X: Any,
        y: Any = None,
        lengths: ArrayLike | None = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Estimates what is not frozen by EM, from the constructor's arguments and not from an earlier fit.

        `y` has a state or a name for each frame, and -1, NaN or None where it is unknown. `X` and `y` may be
        Dask bags of sequences. Each iterate is written to `checkpoint`, and the same call resumes from it.
        """
        self._check_settings()
        given = self._parameters(suffix="")
        frozen = frozen_in(self.frozen, given)
        if lengths is not None and getattr(X, "ndim", None) == 3:
            refuse_scored_padding()
        if is_bag(X):
            check_divisible(given.emissions, is_frozen="emissions" in frozen)
        with opened(X, y, lengths, to_fit=True) as parts:
            self._fit(given, frozen, parts, checkpoint)
        if self.n_iter and self.tol:
            warn_about(self.report_)
        return self

    @property
    def report_(self) -> Report:
        """The report of the start that won; `reports_` has them all."""
        return self.reports_[winner(self.reports_)]

    @property
    def converged_(self) -> bool:
        return self.report_.converged

    @property
    def n_iter_(self) -> int:
        return self.report_.n_iter

    @property
    def n_features_in_(self) -> int:
        """The number of columns of `X`: in the fit, or else as the emissions have them."""
        emissions = self._complete().emissions
        known = 1 if isinstance(emissions, Categorical) else getattr(emissions, "n_features", None)
        if (count := known or vars(self).get("n_features_in_")) is None:
            raise NotFittedError(f"{type(emissions).__name__} has no n_features, so only fit can count them")
        return int(count)

    def __sklearn_is_fitted__(self) -> bool:
        return not self._parameters().unset

    def posterior(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """The distribution of the states given the observations: a batch, if there are several sequences.

        A Dask bag gives a lazy bag with one for each sequence, as it does in `predict` and `predict_proba`.
        """
        queries = self._queries()
        return self._answer(queries.posteriors if is_bag(X) else queries.posterior, X, lengths)

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """The states of the best path, or their names. A list of sequences gives a list."""
        return self._answer(self._queries().states, X, lengths)

    def predict_proba(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """The posterior of each state at each frame."""
        return self._answer(self._queries().probabilities, X, lengths)

    def score(self, X: Any, y: Any = None, lengths: ArrayLike | None = None) -> float:
        """The total log-likelihood of the observations. `y` is there for scikit-learn, and is not used."""
        if lengths is None:
            refuse_dropped_lengths()
        with opened(X, y, lengths, self._columns) as parts:  # refuses lengths in the place of y
            return float(parts.total(self._queries().score))

    def aic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Akaike's information criterion: lower is better."""
        return 2 * self.n_parameters_ - 2 * self.score(X, lengths=lengths)

    def bic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """The Bayesian information criterion, with each frame that is not missing as one observation."""
        with opened(X, None, lengths, self._columns) as parts:
            score, frames = parts.total(self._queries().score_and_frames)
        return float(math.log(max(frames, 1)) * self.n_parameters_ - 2 * score)

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters: frozen ones, and zeros that the user set, do not count."""
        given, fitted = self._parameters(suffix=""), self._complete()
        return count_free(given, fitted, frozen_in(self.frozen, given))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, NDArray[Any]]:
        """The observations and the states of one simulated sequence of `n_samples` frames."""
        at_least(1, "n_samples", n_samples)
        parameters = self._complete()
        rng = generator(self.random_state if random_state is None else random_state)
        require_memory(n_samples, 8 * (parameters.sizes["initial"] + 3), "a sample of {} frames")
        prior = parameters.distribution(np.zeros((n_samples, parameters.sizes["initial"])), None)
        states = prior.sample(1, seed=rng).states[0]
        return parameters.emissions.sample(states, rng), self._queries().named(states)

    def online(self, max_lag: int | None = None) -> OnlineDecoder:
        """A decoder that is fed chunks of observations, with the parameters as they are now."""
        decoder = decoder_of(self._complete(), self._columns, max_lag)
        decoder.state_names = self._queries().state_names
        return decoder

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the settings and the fit to one .npz file. Until it is whole, `path` stays as it was."""
        settings = as_dicts(self.get_params(deep=False))
        if not isinstance(self.random_state, numbers.Integral):
            settings["random_state"] = None
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        learned = {f"{name}_": x for name, x in self._named_values()[1].items() if f"{name}_" in fitted}
        files.write(path, type(self).__name__, settings, fitted | learned)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The model that `save` wrote. Nothing is unpickled."""
        with files.reading(path, cls.__name__) as (settings, fitted):
            model = cls(**settings)
            vars(model).update(fitted)
            model._check_settings()
            files.check_fitted(fitted, max(model._parameters().sizes.values(), default=0))
        return model

    # What a model overrides.

    def _starts(self, starts: Starts, search: Search) -> Iterator[Start]:
        return ((kind, starts.parameters(guess)) for kind, guess in starts.guesses())

    def _count_starts(self, starts: Starts) -> int:
        return len(starts)

    def _count_states(self, given: Parameters, labelled: int | None) -> int:
        n = self.n_states or next(iter(given.sizes.values()), labelled)
        if n is None:
            raise InputError("n_states is needed, since no labels or parameters tell the number of states")
        if labelled is not None and labelled > n:
            raise InputError(f"y needs {labelled} states, but the model has {n}")
        if n > _MOST_STATES:
            source = "y's largest label asks for" if n == labelled else "the model has"
            raise TooLargeError(
                f"{source} {n:,} states, whose transition would need {8 * int(n) ** 2:,} bytes"
            )
        return int(n)

    def _check_settings(self) -> None:
        for name, count in ("n_states", self.n_states), ("n_init", self.n_init):
            if count is not None:
                at_least(1, name, count)
        at_least(0, "n_iter", self.n_iter)
        for name, value in ("tol", self.tol), ("smoothing", self.smoothing or 0.0):
            if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
                raise InputError(f"{name} is {value!r}; it must be a number that is not negative")

    # Shared steps.

    def _fit(self, given: Parameters, frozen: set[str], parts: Parts, checkpoint: Any) -> None:
        summary = data_summary.summary_of(parts, self._named_values(suffix="")[0])
        n = self._count_states(given, summary.states)
        smoothing = None if self.smoothing is None else float(self.smoothing)
        seed, is_fixed = seed_of(self.random_state)
        journal = FitState(seed)
        if checkpoint is not None:
            settings = vars(given) | {"n_states": n, "frozen": sorted(frozen), "smoothing": smoothing}
            settings |= {"n_init": self.n_init, "n_iter": self.n_iter, "tol": float(self.tol)}
            settings |= {"random_state": seed if is_fixed else None, "columns": str(summary.columns)}
            if summary.names and summary.names != sorted(summary.names):
                settings["n_states"] = [n, *summary.names]  # the data's hash does not see their order
            journal = Checkpoint.open(checkpoint, seed, settings, parts)
        emissions, evidence, sample = data_summary.prepared(given.emissions, parts, summary)
        given = dataclasses.replace(given, emissions=emissions)
        journal.check(given, n, summary.features)
        starts = Starts(given, summary, sample, n, self.n_init, np.random.default_rng(journal.seed))
        review = Review(given, frozen, summary, evidence)
        degeneracy = review.degeneracy if self.tol or len(starts) > 1 else None  # else it would go unused
        with progress_bar(type(self).__name__, self._count_starts(starts), self.progress) as show:
            search = Search(evidence, frozen, smoothing, self.n_iter, self.tol, show, journal, degeneracy)
            try:
                search.run(self._starts(starts, search) if given.unset else [("given", given)])
            except KeyboardInterrupt:
                if search.runs:
                    self._keep(search, n, review)
                raise
            except NoPathError as failure:
                data_summary.blame_labels(evidence, failure, given, summary)
                raise
        self._keep(search, n, review)

    def _named_values(self, suffix: str = "_") -> tuple[list[str] | None, dict[str, Any]]:
        """The names of the states, if they have any, and what `_parameters` is made of, in their order."""
        values = {name: getattr(self, name + suffix, getattr(self, name)) for name in self._learned}
        classes = np.asarray(getattr(self, "classes_", ()) if suffix else ())
        return unlabelled(values, classes.tolist() if classes.dtype.kind in "UO" else None)

    def _parameters(self, suffix: str = "_") -> Parameters:
        """The fitted attributes as they are now, and the constructor's arguments where there are none."""
        values = self._named_values(suffix)[1]
        for name, named in zip(FAMILIES, (emissions_named, durations_named), strict=True):
            if name in values:
                values[name] = named(values[name])
        return Parameters(**values, censor=getattr(self, "censor", None)).checked(self.n_states)

    def _complete(self) -> Parameters:
        parameters = self._parameters()
        if parameters.unset:
            unset = ", ".join(parameters.unset)
            raise NotFittedError(f"this {type(self).__name__} is not fitted: call fit, or set {unset}")
        return parameters

    def _keep(self, search: Search, n: int, review: Review) -> None:
        summary, best = review.summary, review.ordered(search.best.parameters)
        names = summary.names
        classes = np.arange(n) if names is None else np.array(names + [f"#{k}" for k in range(len(names), n)])
        fitted = {f"{name}_": getattr(best, name) for name in self._learned}
        fitted |= {"classes_": classes, "reports_": [run.report for run in search.runs.values()]}
        if not isinstance(fitted["emissions_"], Categorical | Numeric):  # which know it themselves
            fitted["n_features_in_"] = summary.features
        if summary.columns is not None:
            fitted["feature_names_in_"] = np.fromiter(summary.columns, object)
        settings = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = settings | fitted  # in one step, so that an interrupt cannot mix two fits

    @property
    def _columns(self) -> Any:
        return getattr(self, "feature_names_in_", None)

    def _queries(self) -> Queries:
        classes = getattr(self, "classes_", None)
        if classes is None and (names := self._named_values()[0]):
            classes = np.array(names)
        return Queries(self._complete(), classes)

    def _answer(self, query: Callable[[Part], Any], X: Any, lengths: ArrayLike | None) -> Any:
        if not is_bag(X):
            return query(Part(read_observations(X, lengths, self._columns)))
        from hyperdp.learn.dask import bags

        return bags.answers(query, X, lengths, self._columns)
