"""Train a semi-Markov CRF and a chain CRF to cut text into words, and score both on another file."""

import argparse
import time
import unicodedata
from collections import Counter
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from hyperdp.torch import CRF, SemiCRF

if __package__:
    from examples.tag import read_argument
else:
    from tag import read_argument

Sentence = list[str]
Spans = list[tuple[int, int]]

BEGIN, MIDDLE, END, SINGLE = range(4)
BATCH = 16


def spans_of(sentence: Sentence) -> Spans:
    return list(pairwise(accumulate(map(len, sentence), initial=0)))


def contexts(text: str) -> list[list[str]]:
    """For each character: itself, its neighbours, the two pairs that hold it, and the kinds of all three."""
    windows = (f" {text} "[t : t + 3] for t in range(len(text)))
    views = ([*w, w[:2], w[1:], "".join(map(unicodedata.category, w))] for w in windows)
    return [[f"{k}:{view}" for k, view in enumerate(seen)] for seen in views]


class Example(NamedTuple):
    features: Tensor  # [T, features of a character]
    known: Tensor  # [T, D]: whether the d + 1 characters from t are a known word
    gold: Spans


class Vocabulary:
    """The features and the words of the training text. Feature 0 stands for all that it lacks."""

    def __init__(self, sentences: list[Sentence]) -> None:
        seen = dict.fromkeys(x for words in sentences for row in contexts("".join(words)) for x in row)
        self.features = {feature: i for i, feature in enumerate(seen, 1)}
        self.words = Counter(word for words in sentences for word in words)
        self.longest = max(map(len, self.words))

    def encode(self, sentence: Sentence, training: bool) -> Example:
        # A training sentence does not vouch for its own words, or the model would never meet a new one.
        text, own = "".join(sentence), Counter(sentence if training else ())
        pieces = [[text[t : t + d + 1] for d in range(self.longest)] for t in range(len(text))]
        return Example(
            torch.tensor([[self.features.get(x, 0) for x in row] for row in contexts(text)]),
            torch.tensor([[self.words[piece] > own[piece] for piece in row] for row in pieces]),
            spans_of(sentence),
        )


class Segmenter(nn.Module):
    """Scores each character as the beginning, the middle, the end or the whole of a word."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.weights = nn.Embedding(len(vocabulary.features) + 1, 4, padding_idx=0)
        nn.init.zeros_(self.weights.weight)

    def characters(self, batch: list[Example]) -> tuple[Tensor, Tensor]:
        """Scores `[T, B, 4]`, and the mask."""
        features = pad_sequence([example.features for example in batch])
        mask = torch.arange(len(features))[:, None] < torch.tensor([len(x.features) for x in batch])
        kept = nn.functional.dropout(torch.ones(*features.shape, 1), 0.3, self.training)
        return (self.weights(features) * kept).sum(2), mask


class Chain(Segmenter):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.crf = CRF(4)

    def forward(self, batch: list[Example]) -> Tensor:
        def tags(size: int) -> list[int]:
            return [SINGLE] if size == 1 else [BEGIN, *[MIDDLE] * (size - 2), END]

        gold = [torch.tensor([tag for start, stop in x.gold for tag in tags(stop - start)]) for x in batch]
        scores, mask = self.characters(batch)
        return self.crf(scores, pad_sequence(gold), mask, reduction="mean")

    def segment(self, batch: list[Example]) -> list[Spans]:
        return [
            list(pairwise([0, *(t for t in range(1, len(tags)) if tags[t] in (BEGIN, SINGLE)), len(tags)]))
            for tags in self.crf.decode(*self.characters(batch))
        ]


class SemiMarkov(Segmenter):
    """Also sees what a chain cannot: a word's length, and whether the whole of it is known."""

    def __init__(self, vocabulary: Vocabulary, lexicon: bool = True) -> None:
        super().__init__(vocabulary)
        self.crf = SemiCRF(1, vocabulary.longest)
        self.known = nn.Parameter(torch.zeros(vocabulary.longest), requires_grad=lexicon)

    def inputs(self, batch: list[Example]) -> dict[str, Tensor]:
        """Every character scores as a middle, and the span's score corrects that at its two ends."""
        scores, mask = self.characters(batch)
        middle, D = scores[..., MIDDLE, None], self.crf.max_duration
        gain = scores - middle
        last = nn.functional.pad(gain[..., END], (0, 0, 0, D - 1)).unfold(0, D, 1)
        spans = torch.cat([gain[..., SINGLE, None], gain[..., BEGIN, None] + last[..., 1:]], dim=2)
        spans = spans + self.known * pad_sequence([example.known for example in batch])
        return {"emissions": middle, "mask": mask, "spans": spans[:, :, None]}

    def forward(self, batch: list[Example]) -> Tensor:
        gold = [[(start, stop, 0) for start, stop in example.gold] for example in batch]
        return self.crf(segments=gold, reduction="mean", **self.inputs(batch))

    def segment(self, batch: list[Example]) -> list[Spans]:
        return [
            [(start, stop) for start, stop, _ in found] for found in self.crf.decode(**self.inputs(batch))
        ]


def train(model: Segmenter, examples: list[Example], epochs: int) -> None:
    optimiser = torch.optim.Adagrad(model.parameters(), lr=0.3)
    for _ in range(epochs):
        for chosen in torch.randperm(len(examples)).split(BATCH):
            optimiser.zero_grad()
            (-model([examples[i] for i in chosen])).backward()
            optimiser.step()
    model.eval()


def f1(found: list[Spans], gold: list[Spans]) -> float:
    """A word is right if both of its ends are."""
    right = sum(len(set(ours) & set(theirs)) for ours, theirs in zip(found, gold, strict=True))
    return 2 * right / sum(map(len, found + gold))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="CoNLL-U file to train on, plain or .gz")
    parser.add_argument("test", type=Path, help="CoNLL-U file to segment and score, plain or .gz")
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    corpora = [
        [[word for word, _ in words] for words in read_argument(parser, path)]
        for path in (args.train, args.test)
    ]

    vocabulary = Vocabulary(corpora[0])
    examples = [vocabulary.encode(sentence, training=True) for sentence in corpora[0]]
    test = [vocabulary.encode(sentence, training=False) for sentence in corpora[1]]
    print(f"training on {len(examples)} sentences, testing on {len(test)}")
    torch.manual_seed(args.seed)
    models = {
        "chain CRF": Chain(vocabulary),
        "semi-CRF without known words": SemiMarkov(vocabulary, lexicon=False),
        "semi-CRF": SemiMarkov(vocabulary),
    }
    for name, model in models.items():
        torch.manual_seed(args.seed)
        started = time.perf_counter()
        train(model, examples, args.epochs)
        seconds = time.perf_counter() - started
        found = [spans for i in range(0, len(test), BATCH) for spans in model.segment(test[i : i + BATCH])]
        print(f"{name}: F1 {f1(found, [example.gold for example in test]):.2%}, trained in {seconds:.1f} s")


if __name__ == "__main__":
    main()
