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
from hyperdp.learn.em.crew import crew_for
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
    """The methods that `HMM` and `HSMM` share. A model whose parameters are all given needs no `fit`."""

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
        """Estimates the parameters that are not frozen, by EM from several starts.

        Each call begins from the constructor's arguments, not from an earlier fit.

        Parameters
        ----------
        X : array_like, data frame, list of sequences or Dask bag of sequences
            One sequence of shape (T,) or (T, F), or several: a list, a bag, an array (B, T, F), or one array
            that holds them end to end, with `lengths`. NaN and None are missing.
        y : array_like, list or Dask bag, optional
            Known states, laid out as `X` is: a number or a name for each frame, and -1, NaN or None where the
            state is unknown.
        lengths : array_like of int, optional
            The length of each sequence, if `X` is concatenated or padded.
        checkpoint : str or path, optional
            A file that is written after each iteration. If it exists, the same call resumes from it.

        Returns
        -------
        Self
            The fitted model.

        Raises
        ------
        NoPathError
            If the given parameters make a sequence, or its labels, impossible.

        Warns
        -----
        ConvergenceWarning
            If the best start has not converged after `n_iter` iterations.
        DegenerateFitWarning
            If every start ends degenerate, as when a state collapses onto one value.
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
        """Whether the best start converged."""
        return self.report_.converged

    @property
    def n_iter_(self) -> int:
        """The number of EM iterations that the best start took."""
        return self.report_.n_iter

    @property
    def n_features_in_(self) -> int:
        """The number of columns of `X`, as the emissions have it or as `fit` counted it."""
        emissions = self._complete().emissions
        known = 1 if isinstance(emissions, Categorical) else getattr(emissions, "n_features", None)
        if (count := known or vars(self).get("n_features_in_")) is None:
            raise NotFittedError(f"{type(emissions).__name__} has no n_features, so only fit can count them")
        return int(count)

    def __sklearn_is_fitted__(self) -> bool:
        return not self._parameters().unset

    def posterior(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """The posterior distribution over state sequences, given the observations.

        Parameters
        ----------
        X : array_like, data frame, list of sequences or Dask bag of sequences
            Observations, as for `fit`.
        lengths : array_like of int, optional
            The length of each sequence, if `X` is concatenated or padded.

        Returns
        -------
        Distribution or Dask bag
            What `hd.chain` or `hd.semi_markov` returns, with `best`, `marginals`, `sample`, `draw` and the
            other queries. Several sequences give a batch, and a bag gives a lazy bag with one for each.
        """
        queries = self._queries()
        return self._answer(queries.posteriors if is_bag(X) else queries.posterior, X, lengths)

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """The most probable state sequence (the Viterbi path).

        Parameters
        ----------
        X : array_like, data frame, list of sequences or Dask bag of sequences
            Observations, as for `fit`.
        lengths : array_like of int, optional
            The length of each sequence, if `X` is concatenated or padded.

        Returns
        -------
        ndarray of shape (T,), list or Dask bag
            The state of each frame, by name if the states have names. A list of sequences or a (B, T, F)
            array gives a list of arrays, and a bag gives a lazy bag.
        """
        return self._answer(self._queries().states, X, lengths)

    def predict_proba(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """The posterior probability of each state at each frame.

        Parameters
        ----------
        X : array_like, data frame, list of sequences or Dask bag of sequences
            Observations, as for `fit`.
        lengths : array_like of int, optional
            The length of each sequence, if `X` is concatenated or padded.

        Returns
        -------
        ndarray of shape (T, N), list or Dask bag
            The columns follow `classes_`. A list of sequences or a (B, T, F) array gives a list of arrays,
            and a bag gives a lazy bag.
        """
        return self._answer(self._queries().probabilities, X, lengths)

    def score(self, X: Any, y: Any = None, lengths: ArrayLike | None = None) -> float:
        """The log-likelihood of the observations.

        Parameters
        ----------
        X : array_like, data frame, list of sequences or Dask bag of sequences
            Observations, as for `fit`.
        y : array_like, optional
            Not used. It is there for scikit-learn.
        lengths : array_like of int, optional
            The length of each sequence, if `X` is concatenated or padded.

        Returns
        -------
        float
            The sum over all sequences, not a mean.
        """
        if lengths is None:
            refuse_dropped_lengths()
        with opened(X, y, lengths, self._columns) as parts:  # refuses lengths in the place of y
            return float(parts.total(self._queries().score))

    def aic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Akaike's information criterion: `2 * n_parameters_ - 2 * score(X)`.

        Parameters
        ----------
        X : array_like, data frame, list of sequences or Dask bag of sequences
            Observations, as for `fit`.
        lengths : array_like of int, optional
            The length of each sequence, if `X` is concatenated or padded.

        Returns
        -------
        float
            Lower is better.
        """
        return 2 * self.n_parameters_ - 2 * self.score(X, lengths=lengths)

    def bic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """The Bayesian information criterion: `log(n) * n_parameters_ - 2 * score(X)`.

        Parameters
        ----------
        X : array_like, data frame, list of sequences or Dask bag of sequences
            Observations, as for `fit`. The sample size n counts the frames that are not missing.
        lengths : array_like of int, optional
            The length of each sequence, if `X` is concatenated or padded.

        Returns
        -------
        float
            Lower is better.
        """
        with opened(X, None, lengths, self._columns) as parts:
            score, frames = parts.total(self._queries().score_and_frames)
        return float(math.log(max(frames, 1)) * self.n_parameters_ - 2 * score)

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters: frozen ones, and zeros that the user set, do not count."""
        given, fitted = self._parameters(suffix=""), self._complete()
        return count_free(given, fitted, frozen_in(self.frozen, given))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, NDArray[Any]]:
        """Simulates one sequence from the model.

        Parameters
        ----------
        n_samples : int, default 1
            The number of frames.
        random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
            By default, the model's own `random_state`.

        Returns
        -------
        X : ndarray
            The observations, one for each frame.
        states : ndarray of shape (n_samples,)
            The states that emitted them, by name if the states have names.
        """
        at_least(1, "n_samples", n_samples)
        parameters = self._complete()
        rng = generator(self.random_state if random_state is None else random_state)
        require_memory(n_samples, 8 * (parameters.sizes["initial"] + 3), "a sample of {} frames")
        prior = parameters.distribution(np.zeros((n_samples, parameters.sizes["initial"])), None)
        states = prior.sample(1, seed=rng).states[0]
        return parameters.emissions.sample(states, rng), self._queries().named(states)

    def online(self, max_lag: int | None = None) -> OnlineDecoder:
        """A decoder for a stream of observations, with the parameters as they are now.

        A model with `stop` has none, since a stream has no end to score.

        Parameters
        ----------
        max_lag : int, optional
            The most frames that may stay undecided, as in `hd.OnlineDecoder`. By default there is no limit.

        Returns
        -------
        OnlineDecoder
            It is fed chunks of observations. It gives states by number, and lists their `state_names`.
        """
        decoder = decoder_of(self._complete(), self._columns, max_lag)
        decoder.state_names = self._queries().state_names
        return decoder

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the constructor's arguments and the fit to one .npz file, with no pickle.

        Only built-in families can be saved. A `random_state` that is not an integer is saved as None.

        Parameters
        ----------
        path : str or path
            The file to write. An old one is replaced only once the new one is complete.
        """
        settings = as_dicts(self.get_params(deep=False))
        if not isinstance(self.random_state, numbers.Integral):
            settings["random_state"] = None
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        learned = {f"{name}_": x for name, x in self._named_values()[1].items() if f"{name}_" in fitted}
        files.write(path, type(self).__name__, settings, fitted | learned)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a model that `save` wrote. Nothing is unpickled.

        Parameters
        ----------
        path : str or path
            The file to read.

        Returns
        -------
        Self
            The model, with its arguments and its fit.

        Raises
        ------
        InputError
            If the file is damaged, or holds another kind of model.
        """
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
            crew = crew_for(given, evidence, summary.frames * n)
            search = Search(
                evidence, frozen, smoothing, self.n_iter, self.tol, show, journal, degeneracy, crew
            )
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
        """The names of the states, if any, and the raw parameters, with labelled tables put in that order."""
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
        """Stores the best start in the fitted attributes."""
        summary, best = review.summary, review.ordered(search.best.parameters)
        names = summary.names
        classes = np.arange(n) if names is None else np.array(names + [f"#{k}" for k in range(len(names), n)])
        fitted = {f"{name}_": getattr(best, name) for name in self._learned}
        fitted |= {"classes_": classes, "reports_": [run.report for run in search.runs.values()]}
        if not isinstance(fitted["emissions_"], Categorical | Numeric):  # these count their own features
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
