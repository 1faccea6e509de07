"""Smooth a sleep-stage classifier's output with a chain and with a duration model.

Both models are counted from the nights of TRAIN and judged on those of TEST, against the majority vote of
the human scorers. Each file is JSON, gzipped unless its name ends in .json, with one stage per
epoch and -1 where a scorer gave none:

    {"stage_names": ["W", ...],
     "records": [{"scorers": {NAME: [0, 0, 1, ...], ...}, "classifiers": {NAME: [0, 1, 1, ...], ...}}, ...]}
"""

import argparse
import gzip
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import hyperdp as hd

Floats = NDArray[np.float64]
Stages = NDArray[np.int64]
Model = Callable[..., hd.Distribution[Any]]

# Stays of up to D epochs get a probability each; longer ones fall off geometrically.
D = 30


class Night(NamedTuple):
    consensus: Stages
    classified: Stages


def read(path: Path, classifier: str) -> tuple[int, list[Night]]:
    """The number of stages, and each night without the epochs that nobody scored."""
    opener = open if path.suffix.lower() == ".json" else gzip.open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        cohort = json.load(file)
    N, nights = len(cohort["stage_names"]), []
    for number, record in enumerate(cohort["records"], 1):
        if classifier not in record["classifiers"]:
            raise ValueError(f"it has no classifier {classifier!r}, only {', '.join(record['classifiers'])}")
        rows = [*record["scorers"].values(), record["classifiers"][classifier]]
        if len(set(map(len, rows))) > 1:
            raise ValueError(f"the scorers and the classifier of night {number} differ in their epochs")
        for stage in (x for row in rows for x in row if x not in range(-1, N)):
            raise ValueError(f"night {number} has the stage {stage!r}; it must be from -1 to {N - 1}")
        stages = np.array(rows, np.int64)
        votes = (stages[:-1, :, None] == np.arange(N)).sum(axis=0)
        scored = votes.any(axis=1)
        if (stages[-1, scored] < 0).any():
            raise ValueError(f"the classifier gives no stage to an epoch of night {number} that was scored")
        nights.append(Night(votes.argmax(axis=1)[scored], stages[-1, scored]))
    return N, nights


def changes(stages: Stages) -> Stages:
    """The epochs whose stage differs from the one before."""
    return np.flatnonzero(np.diff(stages)) + 1


def log_normalise(counts: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(counts / counts.sum(axis=-1, keepdims=True))


def count_durations(nights: list[Night], N: int) -> tuple[Floats, Floats]:
    """The `duration` and `tail` tables; with the tail, each stage's durations sum to one."""
    # The first and last stay of a night are cut by the recording, so their lengths are left out.
    stages = np.concatenate([night.consensus[changes(night.consensus)[:-1]] for night in nights])
    lengths = np.concatenate([np.diff(changes(night.consensus)) for night in nights])
    counts = np.ones((N, D))
    np.add.at(counts, (stages, np.minimum(lengths, D) - 1), 1)
    beyond = 1 + np.bincount(stages, weights=np.maximum(lengths - D, 0), minlength=N)
    go_on = beyond / (beyond + counts[:, -1])
    duration = log_normalise(counts)
    duration[:, -1] += np.log1p(-go_on)
    return duration, np.log(go_on)


def fit(nights: list[Night], N: int) -> tuple[Floats, dict[str, Model]]:
    """log P(classifier's label | stage) by [label, stage], and each model as a function of its emissions."""
    confusion, moves, first = np.ones((N, N)), np.ones((N, N)), np.ones(N)
    for consensus, classified in nights:
        np.add.at(confusion, (consensus, classified), 1)
        np.add.at(moves, (consensus[:-1], consensus[1:]), 1)
        first[consensus[0]] += 1
    initial = log_normalise(first)
    duration, tail = count_durations(nights, N)
    return log_normalise(confusion).T, {
        "chain": partial(hd.chain, transition=log_normalise(moves), initial=initial),
        "duration model": partial(
            hd.semi_markov,
            transition=log_normalise(moves * (1 - np.eye(N))),
            duration=duration,
            initial=initial,
            tail=tail,
            censor="both",
        ),
    }


def boundary_confidence(model: Model, emission: Floats, stages: Stages) -> Floats:
    """For each change in `stages`, the posterior that just that change happens at just that epoch.

    It is the share of the partition function left once the epochs on both sides are pinned to their
    stages. One batch holds a pinned copy of the night for every change.
    """
    at = changes(stages)
    pinned = np.repeat(emission[None], len(at), axis=0)
    for epoch in (at - 1, at):
        allowed = np.arange(emission.shape[1]) == stages[epoch, None]
        pinned[np.arange(len(at)), epoch] = np.where(allowed, emission[epoch], -np.inf)
    return np.exp(model(pinned).log_partition() - model(emission).log_partition())


def summarise(decoded: list[Stages], nights: list[Night]) -> str:
    """Accuracy, number of changes, and the share of those changes that the consensus has too."""
    right = [stages == night.consensus for stages, night in zip(decoded, nights, strict=True)]
    at = [changes(stages) for stages in decoded]
    confirmed = np.concatenate([agree[t - 1] & agree[t] for agree, t in zip(right, at, strict=True)])
    return f"{np.concatenate(right).mean():>10.3f}{len(confirmed):>9}{confirmed.mean():>11.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", type=Path, help="nights to count from, such as DOD-O")
    parser.add_argument("test", type=Path, help="nights to decode, such as DOD-H")
    parser.add_argument("--classifier", default="simplenet_1epoch", help="default: %(default)s")
    args = parser.parse_args()
    cohorts = []
    for path in (args.train, args.test):
        try:
            cohorts.append(read(path, args.classifier))
        except KeyError as error:
            parser.error(f"cannot read {path}: it has no key {error}")
        except (OSError, EOFError, ValueError) as error:
            parser.error(f"cannot read {path}: {error}")
    (N, train), (_, test) = cohorts

    by_label, models = fit(train, N)
    emissions = [by_label[night.classified] for night in test]
    lengths = [len(emission) for emission in emissions]
    print(f"trained on {len(train)} nights; decoding {len(test)} nights, {sum(lengths)} epochs")
    print(f"{'':<16}{'accuracy':>10}{'changes':>9}{'confirmed':>11}{'confidence':>12}")
    print(f"{'consensus':<16}{summarise([night.consensus for night in test], test)}")
    print(f"{'classifier':<16}{summarise([night.classified for night in test], test)}")
    for name, model in models.items():
        best = model(np.concatenate(emissions), lengths=lengths).best()
        decoded = np.split(best.states, np.cumsum(lengths)[:-1])
        confidence = np.concatenate(list(map(partial(boundary_confidence, model), emissions, decoded)))
        print(f"{name:<16}{summarise(decoded, test)}{confidence.mean():>12.3f}")
    print("confirmed: share of the changes that the consensus has too, at the same epoch")
    print("confidence: the model's mean posterior probability of its changes")


if __name__ == "__main__":
    main()
