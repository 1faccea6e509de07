"""Compares a random recurrence with the oracle. For a long run, in checked mode or not:

HYPERDP_CHECKED=1 python -m tests.recurrence.agreement --minutes 10
"""

import argparse
import collections
import itertools
import math
import re
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import pytest

import hyperdp as hd
from tests.recurrence.oracle import K, Run
from tests.recurrence.programs import Writer, arguments

QUERIES = ("best", "log_partition", "count", "kbest", "marginals")
_STEP = 1e-6


def defined(text, file):
    """The function `f` of this text, which is written to the file."""
    file.write_text(text, encoding="utf-8")
    scope = {"hd": hd, "np": np, "math": math}
    exec(compile(text, str(file), "exec"), scope)
    return scope["f"]


def close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(expected, float), tolerance, tolerance)


class Trial:
    """One program. `tally` counts the calls by their outcome."""

    def __init__(self, text, file, queries=QUERIES):
        self.text, self.file, self.queries, self.tally = text, file, queries, collections.Counter()
        self.function = defined(text, file)

    def run(self, rng, sizes, alone):
        """The right ones of the arguments run as a ragged batch. The first few also run alone."""
        right = []
        for k, (n, m) in enumerate(sizes):
            self.given = given = arguments(rng, n, m)
            run = Run(self.text, given)
            if run.faults or run.is_doubtful:
                self.is_refused(given, run)
                continue
            right.append((given, run))
            if len(right) == 1:
                close(self.function.python(**given), run.sign * max(run.result.top, default=-math.inf))
            if k < alone:
                self.agrees(self.function(**given), [(given, run)], rng)
        if right:
            self.given = {name: [given[name] for given, _ in right] for name in right[0][0]}
            self.agrees(self.function(**self.given), right, rng)

    def is_refused(self, given, run):
        error = self._error_of(given)
        if error is None:
            assert run.is_doubtful, f"no error for {run.faults}"
            return
        found = re.match(rf"{re.escape(str(self.file))}:(\d+): (.*)", error)
        assert found, error
        line, message = int(found[1]), found[2]
        # A bad score is blamed on the line that reads it, and the oracle finds it where it is added.
        is_named = any(x in message and (at == line or x == "a score") for at, x in run.faults)
        assert is_named or run.is_doubtful, (message, line, run.faults)
        self.tally["refused"] += 1

    def _error_of(self, given):
        try:
            model = self.function(**given)
            model.best(on_empty="skip") if "best" in self.queries else model.log_partition()
        except hd.InputError as error:
            return str(error)
        return None

    def agrees(self, model, cases, rng):
        def each(found):
            return [found[k] for k in range(len(cases))] if model.batched else [found]

        results = [run.result for _, run in cases]
        self.tally.update("with paths" if x.count else "without" for x in results)
        if "log_partition" in self.queries:
            close(each(model.log_partition()), [x.total for x in results])
        if "count" in self.queries:
            countable = [k for k, x in enumerate(results) if x.count < 1e300]
            counts = each(model.count())
            close([counts[k] for k in countable], [results[k].count for k in countable])
        if not all(x.count for x in results) and "best" in self.queries:
            with pytest.raises(hd.NoPathError):
                model.best()
        if not any(x.count for x in results):
            return
        if "best" in self.queries:
            for path, (_, run) in zip(each(model.best(on_empty="skip")), cases, strict=True):
                if run.result.count:
                    self.is_best(path, run)
        if "kbest" in self.queries:
            ranks = [each(found.score) for found in model.kbest(K)]
            for k, (_, run) in enumerate(cases):
                close([run.sign * x[k] for x in ranks if np.isfinite(x[k])], run.result.top)
        if "marginals" in self.queries:
            tables = {name: each(x) for name, x in model.marginals(on_empty="skip").by_name().items()}
            for k, (given, run) in enumerate(cases):
                if run.result.count:
                    self.has_slopes({name: x[k] for name, x in tables.items()}, given, run, rng)

    def is_best(self, path, run):
        close(run.sign * path.score, run.result.top[0])
        rows = {name: path.items(name) for name in re.findall(r"(\w) = hd.grid", self.text)}
        rows["w"] = path.entries("w")
        used = tuple(sorted((name, tuple(row)) for name, x in rows.items() for row in x.tolist()))
        assert run.result.ties is None or used in run.result.ties, (used, run.result.ties)

    def has_slopes(self, marginals, given, run, rng):
        """By central differences, along a random direction."""
        direction = {name: rng.normal(size=np.shape(given[name])) for name in "xyewtc"}

        def total(step):
            moved = {name: given[name] + step * x for name, x in direction.items()}
            return Run(self.text, given | moved).result.total

        slope = sum(np.sum(marginals[name][*map(slice, x.shape)] * x) for name, x in direction.items())
        close(
            run.sign * slope,
            (total(_STEP) - total(-_STEP)) / (2 * _STEP),
            1e-5 + 1e-8 * abs(run.result.total),
        )


def sizes_for(text, rng, count):
    """From 0, and for few loops past the width of a vector."""
    most = 5 if "for h" in text or text.count(" for ") > 6 else 12 if "j" in text else 20
    return rng.integers(most, size=(count, 2)).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first form")
    parser.add_argument("--short", action="store_true", help="programs of one assignment")
    parser.add_argument("--variants", type=int, default=1, help="programs of each form, by their constants")
    parser.add_argument("--queries", type=int, default=len(QUERIES), help="how many for each form, in turn")
    parser.add_argument("--calls", type=int, default=8, help="sets of arguments for each program")
    parser.add_argument("--alone", type=int, default=1, help="how many of those also run outside the batch")
    options, tally = parser.parse_args(), collections.Counter()
    end = time.monotonic() + 60 * options.minutes
    with tempfile.TemporaryDirectory() as folder:
        for form in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(options.first)):
            texts = {Writer(form, k, options.short).text(): k for k in reversed(range(options.variants))}
            queries = [QUERIES[(form + k) % len(QUERIES)] for k in range(options.queries)]
            for text, constants in texts.items():
                trial = Trial(text, Path(folder) / f"program_{form}_{constants}.py", queries)
                rng = np.random.default_rng([form, constants])
                try:
                    trial.run(rng, sizes_for(text, rng, options.calls), options.alone)
                except (Exception, pytest.fail.Exception):
                    print(f"FAILED {form} {constants}", text, traceback.format_exc(), sep="\n")
                    tally["failed"] += 1
                    break
                tally += trial.tally
                tally["programs in kernels"] += bool(trial.tally["with paths"] or trial.tally["without"])
            tally["forms"] += 1
            print(form, dict(tally), flush=True)
    raise SystemExit(bool(tally["failed"]))


if __name__ == "__main__":
    main()
