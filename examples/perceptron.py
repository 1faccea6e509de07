"""Train an averaged structured perceptron over sparse features, on a chart of its own and without torch."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import hyperdp as hd

if __package__:
    from examples.tag import Sentence, read_argument
else:
    from tag import Sentence, read_argument

BATCH = 32


def chart() -> hd.Hypergraph:
    """A bigram tagger, for any number of words and tags."""
    T, N = hd.Length("words"), hd.Size("tags")
    ids, at = hd.Labels(emission=(T, N), transition=(N, N)), hd.Items(tag=(T, N), root=())
    c, tag, before = hd.ChartBuilder(at, ids), hd.Axis(N), hd.Axis(N)
    c.set_t(at.tag[0, tag], labels=ids.emission[0, tag])
    with c.repeat(1, T) as t:
        labels = hd.product(ids.transition[before, tag], ids.emission[t, tag])
        c.set_t(at.tag[t, tag], at.tag[t - 1, before], labels=labels)
    c.set_t(at.root, at.tag[T - 1, tag])
    return c.finish()


def features(sentence: Sentence) -> list[list[str]]:
    words = ["", *(word.lower() for word, _ in sentence), ""]
    return [
        [
            f"{k}:{x}"
            for k, x in enumerate([*words[t : t + 3], word[-1:], word[-2:], word[-3:], word.istitle()])
        ]
        for t, (word, _) in enumerate(sentence)
    ]


class Batch(NamedTuple):
    features: sparse.csr_array  # [words, features]
    tags: NDArray[np.int64]  # -1 for a tag that training never saw
    lengths: list[int]


class Tagger:
    def __init__(self, sentences: list[Sentence]) -> None:
        self.graph = chart()
        seen = dict.fromkeys(x for sentence in sentences for row in features(sentence) for x in row)
        self.columns = {feature: i for i, feature in enumerate(seen)}
        self.tags = {tag: i for i, tag in enumerate(sorted({tag for s in sentences for _, tag in s}))}
        N = len(self.tags)
        self.weights = {"emission": np.zeros((len(seen), N)), "transition": np.zeros((N, N))}

    def encode(self, sentences: list[Sentence]) -> Batch:
        rows = [[self.columns[x] for x in row if x in self.columns] for s in sentences for row in features(s)]
        columns, ends = [x for row in rows for x in row], np.cumsum([0, *map(len, rows)])
        matrix = sparse.csr_array((np.ones(len(columns)), columns, ends), (len(rows), len(self.columns)))
        tags = np.array([self.tags.get(tag, -1) for sentence in sentences for _, tag in sentence])
        return Batch(matrix, tags, [len(sentence) for sentence in sentences])

    def best(self, batch: Batch) -> NDArray[np.int64]:
        tables = {**self.weights, "emission": batch.features @ self.weights["emission"]}
        paths = hd.Distribution(self.graph, lengths=batch.lengths, **tables).best()
        # A path's items are t * N + tag for each word, then the root.
        return np.concatenate([path.node_labeling[:-1] % len(self.tags) for path in paths])

    def counts(self, batch: Batch, tags: NDArray[np.int64]) -> dict[str, sparse.csr_array]:
        """How often these tags use each weight."""
        chosen = sparse.eye_array(len(self.tags), format="csr")[tags]
        later = np.delete(np.arange(len(tags)), np.cumsum([0, *batch.lengths[:-1]]))
        return {"emission": batch.features.T @ chosen, "transition": chosen[later - 1].T @ chosen[later]}

    def train(self, sentences: list[Sentence], epochs: int) -> None:
        rng = np.random.default_rng(0)
        order = rng.permutation(len(sentences))
        batches = [
            self.encode([sentences[i] for i in order[k : k + BATCH]]) for k in range(0, len(order), BATCH)
        ]
        steps = [batches[i] for _ in range(epochs) for i in rng.permutation(len(batches))]
        average = {name: np.zeros_like(table) for name, table in self.weights.items()}
        for step, batch in enumerate(steps):
            gold, found = self.counts(batch, batch.tags), self.counts(batch, self.best(batch))
            for name, table in self.weights.items():
                change = (gold[name] - found[name]).tocoo()
                table[change.coords] += change.data
                average[name][change.coords] += change.data * (1 - step / len(steps))  # for the steps left
        self.weights = average


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="CoNLL-U file to train on, plain or .gz")
    parser.add_argument("test", type=Path, help="CoNLL-U file to tag and score, plain or .gz")
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()
    train, test = read_argument(parser, args.train), read_argument(parser, args.test)
    tagger = Tagger(train)
    tagger.train(train, args.epochs)
    batch = tagger.encode(test)
    print(f"UPOS accuracy on {len(batch.tags)} words: {np.mean(tagger.best(batch) == batch.tags):.2%}")


if __name__ == "__main__":
    main()
