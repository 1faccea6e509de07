"""What `HMM` and `HSMM` share: scikit-learn's conventions, fitting and queries."""

from __future__ import annotations

import dataclasses
import math
import numbers
import os
import warnings
from collections.abc import Collection, Iterator, Sized
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, at_least
from hyperdp.graph.rows import Ids
from hyperdp.learn import files
from hyperdp.learn.conventions import Conventions, NotFittedError
from hyperdp.learn.em import ConvergenceWarning, Report, Search, Start
from hyperdp.learn.families import Emissions, durations_named, emissions_named
from hyperdp.learn.observations import Observations, check_unambiguous, read_labels, read_observations
from hyperdp.learn.parameters import FAMILIES, TABLES, Evidence, Parameters, free_entries
from hyperdp.learn.progress import progress_bar
from hyperdp.learn.starts import Starts
from hyperdp.models.model import Floats
from hyperdp.models.online import OnlineDecoder
from hyperdp.models.sequence import SequenceModel

_SMOOTHING = 0.1
"""The default where there are labels: counts alone would forbid whatever they happen to lack."""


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

    def fit(self, X: Any, y: Any = None, lengths: ArrayLike | None = None) -> Self:
        """Estimates what is not frozen by EM, from the constructor's arguments and not from an earlier fit.

        `y` has a state or a name for each frame, and -1, NaN or None where it is unknown.
        """
        self._check_settings()
        observations = read_observations(X, lengths)
        if not observations.count_observed():
            raise InputError("every frame of X is missing")
        check_unambiguous(X, observations)
        labels, names = (None, None) if y is None else read_labels(y, observations)
        if labels is not None and (labels < 0).all():
            labels = None
        given = self._parameters(suffix="")
        n = self._count_states(given, labels)
        given = dataclasses.replace(given, emissions=given.emissions.adapted(observations.values))
        evidence = Evidence(given.emissions.encode(observations.values), observations.lengths, labels)
        starts = Starts(given, evidence, observations.sizes, n, self.n_init, _generator(self.random_state))
        frozen = self._frozen(given)
        smoothing = (0.0 if labels is None else _SMOOTHING) if self.smoothing is None else self.smoothing
        classes = np.arange(n) if names is None else np.array(names + [f"#{k}" for k in range(len(names), n)])

        with progress_bar(type(self).__name__, self._count_starts(starts), self.progress) as show:
            search = Search(evidence, frozen, smoothing, self.n_iter, self.tol, show)
            try:
                search.run(self._starts(starts, search) if given.unset else [("given", given)])
            except KeyboardInterrupt:
                if search.runs:
                    self._keep(search, classes, observations)
                raise
        self._keep(search, classes, observations)
        if not self.converged_ and self.n_iter and self.tol:
            gain = self.report_.gain
            message = (
                f"EM has not converged: the last of {self.n_iter} updates gained {gain:.3g}; raise n_iter"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @property
    def report_(self) -> Report:
        """The report of the start that won; `reports_` has them all."""
        return max(self.reports_, key=lambda report: report.log_likelihood)

    @property
    def converged_(self) -> bool:
        return self.report_.converged

    @property
    def n_iter_(self) -> int:
        return self.report_.n_iter

    def posterior(self, X: Any, lengths: ArrayLike | None = None) -> SequenceModel:
        """The distribution of the states given the observations: a batch, if there are several sequences."""
        return self._posterior(self._read(X, lengths))

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """The states of the best path, or their names. A list of sequences gives a list."""
        observations = self._read(X, lengths)
        return observations.laid_out(self._named(self._posterior(observations).best().states))

    def predict_proba(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """The posterior of each state at each frame."""
        observations = self._read(X, lengths)
        return observations.laid_out(self._posterior(observations).marginals("emission").emission)

    def score(self, X: Any, y: Any = None, lengths: ArrayLike | None = None) -> float:
        """The total log-likelihood of the observations. `y` is there for scikit-learn, and is not used."""
        observations = self._read(X, lengths)
        if y is not None:
            read_labels(y, observations)  # refuses lengths in the place of y
        return float(np.sum(self._posterior(observations).log_partition()))

    def aic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Akaike's information criterion: lower is better."""
        return 2 * self.n_parameters_ - 2 * self.score(X, lengths=lengths)

    def bic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """The Bayesian information criterion, with each frame that is not missing as one observation."""
        frames = max(self._read(X, lengths).count_observed(), 1)
        return math.log(frames) * self.n_parameters_ - 2 * self.score(X, lengths=lengths)

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters: frozen ones, and zeros that the user set, do not count."""
        given, fitted = self._parameters(suffix=""), self._complete()
        n, has_durations = fitted.sizes["initial"], fitted.durations is not None
        by_default = n * (n - 1 - has_durations + (fitted.stop is not None))
        counts = {
            "initial": n - 1 if given.initial is None else free_entries(given.initial),
            "transition": by_default if given.transition is None else free_entries(given.moves),
            "emissions": fitted.emissions.n_parameters,
            "durations": 0 if fitted.durations is None else fitted.durations.n_parameters,
        }
        return sum(count for name, count in counts.items() if name not in self._frozen(given))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, NDArray[Any]]:
        """The observations and the states of one simulated sequence of `n_samples` frames."""
        at_least(1, "n_samples", n_samples)
        parameters = self._complete()
        rng = _generator(self.random_state if random_state is None else random_state)
        prior = parameters.distribution(np.zeros((n_samples, parameters.sizes["initial"])), None)
        states = prior.sample(1, seed=rng).states[0]
        return parameters.emissions.sample(states, rng), self._named(states)

    def online(self, max_lag: int | None = None) -> OnlineDecoder:
        """A decoder that is fed chunks of observations, with the parameters as they are now."""
        parameters, columns = self._complete(), getattr(self, "feature_names_in_", None)
        tables, emissions = parameters.logs(), parameters.emissions
        if tables.pop("final", None) is not None:
            raise InputError("a stream has no end to score, so a model with stop cannot decode online")

        def log_density(chunk: Any) -> Floats:
            if isinstance(chunk, Sized) and not len(chunk):
                return np.empty((0, len(tables["initial"])))
            return emissions.log_density(emissions.encode(read_observations(chunk, None, columns).values))

        decoder = OnlineDecoder(**tables, max_lag=max_lag, space="log", emissions=log_density)
        decoder.state_names = self._state_names
        return decoder

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the settings and the fit to one .npz file. Until it is whole, `path` stays as it was."""
        settings = self.get_params()
        if not isinstance(self.random_state, numbers.Integral):
            settings["random_state"] = None
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        files.write(path, type(self).__name__, settings, fitted)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The model that `save` wrote. Nothing is unpickled."""
        with files.reading(path, cls.__name__) as (settings, fitted):
            model = cls(**settings)
            vars(model).update(fitted)
            model._check_settings()
            model._parameters()
        return model

    # What a model overrides.

    def _starts(self, starts: Starts, search: Search) -> Iterator[Start]:
        return ((kind, starts.parameters(guess)) for kind, guess in starts.guesses())

    def _count_starts(self, starts: Starts) -> int:
        return len(starts)

    def _count_states(self, given: Parameters, labels: Ids | None) -> int:
        labelled = None if labels is None else int(labels.max()) + 1
        n = self.n_states or next(iter(given.sizes.values()), labelled)
        if n is None:
            raise InputError("n_states is needed, since no labels or parameters tell the number of states")
        if labelled is not None and labelled > n:
            raise InputError(f"y needs {labelled} states, but the model has {n}")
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

    def _parameters(self, suffix: str = "_") -> Parameters:
        """The fitted attributes as they are now, and the constructor's arguments where there are none."""
        values = {name: getattr(self, name + suffix, getattr(self, name)) for name in self._learned}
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

    def _frozen(self, given: Parameters) -> set[str]:
        known = [name for name in (*TABLES, *FAMILIES) if name in self._learned and name != "stop"]
        frozen = {self.frozen} if isinstance(self.frozen, str) else set(self.frozen or ())
        for name in frozen:
            if name not in known:
                raise InputError(f"frozen holds {name!r}; it may hold {', '.join(known)}")
            if name in given.unset:
                raise InputError(f"{name} is frozen, so all of it must be given")
        return frozen

    def _keep(self, search: Search, classes: NDArray[Any], observations: Observations) -> None:
        fitted = {f"{name}_": getattr(search.best.parameters, name) for name in self._learned}
        fitted |= {"classes_": classes, "reports_": [run.report for run in search.runs.values()]}
        if observations.columns is not None:
            fitted["feature_names_in_"] = np.fromiter(observations.columns, object)
        settings = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = settings | fitted  # in one step, so that an interrupt cannot mix two fits

    def _read(self, X: Any, lengths: ArrayLike | None) -> Observations:
        return read_observations(X, lengths, getattr(self, "feature_names_in_", None))

    def _posterior(self, observations: Observations) -> SequenceModel:
        parameters = self._complete()
        data = parameters.emissions.encode(observations.values)
        posterior = parameters.posterior(Evidence(data, observations.lengths))
        posterior.state_names = self._state_names
        return posterior

    @property
    def _state_names(self) -> list[Any] | None:
        return (
            self.classes_.tolist()
            if hasattr(self, "classes_") and self.classes_.dtype.kind not in "iu"
            else None
        )

    def _named(self, states: Ids) -> NDArray[Any]:
        return self.classes_[states] if hasattr(self, "classes_") else states


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            f"random_state is {random_state!r}; it must be a seed, a generator or None"
        ) from None
