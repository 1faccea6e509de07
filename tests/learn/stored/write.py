"""Writes models, checkpoints and their answers with the hyperdp that is imported, into a new folder.

Run it once for each version of the formats, and never again for that version.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import hyperdp as hd
from hyperdp.operations import archives

BRIEF = {"n_states": 2, "n_init": 2, "n_iter": 6, "tol": 0, "random_state": 0}
EMISSIONS = ["gaussian", "gaussian-full", "mixture", "categorical", "poisson", "gamma"]
DURATIONS = ["negative-binomial", "poisson", "geometric", "lognormal", "nonparametric"]
MODELS = {
    1: {f"hmm-{name}": ("HMM", {"emissions": name}) for name in EMISSIONS}
    | {f"hsmm-{name}": ("HSMM", {"durations": name}) for name in DURATIONS}
    | {"hsmm": ("HSMM", {}), "hmm-stop": ("HMM", {"stop": [0.1, 0.1]})},
    2: {
        "hmm-gamma": ("HMM", {"emissions": "gamma", "initial": "stationary"}),
        "hsmm": ("HSMM", {}),
        "hsmm-weibull": ("HSMM", {"durations": "weibull", "initial": "stationary"}),
    },
}
CHECKPOINTED = ["hmm-gamma", "hsmm"]


def observations(emissions):
    rng = np.random.default_rng(0)
    states = np.repeat([1, 0, 1, 0, 1, 0], [4, 12, 3, 6, 14, 9])
    if emissions == "categorical":
        return np.array(list("abc"))[states + rng.integers(2, size=len(states))]
    if emissions == "poisson":
        return rng.poisson(2 + 5 * states)
    return rng.normal(10 + 2 * states[:, None], size=(len(states), 2)).round(6)


def answers(model, X):
    """About a stretch that starts and ends inside a segment, so that censoring matters."""
    X = X[7:30]
    return {
        "score": model.score(X),
        "bic": model.bic(X),
        "states": model.predict(X).tolist(),
        "posterior": model.predict_proba(X)[:, 0].tolist(),
    }


def fit_and_keep_a_late_checkpoint(model, X, path):
    contents, write = [], archives.write

    def write_and_keep(*arguments):
        write(*arguments)
        contents.append(path.read_bytes())

    with mock.patch.object(archives, "write", write_and_keep):
        model.fit(X, checkpoint=path)
    path.write_bytes(contents[-10])


def main(version):
    folder, cases = Path(__file__).with_name(f"version{version}"), {}
    folder.mkdir()
    for name, (kind, settings) in MODELS[version].items():
        model, X = getattr(hd, kind)(**BRIEF, **settings), observations(settings.get("emissions"))
        if name in CHECKPOINTED:
            fit_and_keep_a_late_checkpoint(model, X, folder / f"{name}.checkpoint.npz")
        model.fit(X).save(folder / f"{name}.npz")
        cases[name] = {"kind": kind, "settings": BRIEF | settings, "X": X.tolist(), **answers(model, X)}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(case)}" for name, case in cases.items())
    (folder / "answers.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    main(int(sys.argv[1]))
