"""Count a bigram HMM from one CoNLL-U file and tag another with it, in one batch."""

import argparse
import gzip
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import conllu
import numpy as np
from numpy.typing import NDArray

import hyperdp as hd

Sentence = list[tuple[str, str]]

LONGEST_SUFFIX = 4
# Unknown words behave like the words seen at most this often, not like words in general.
RARE = 10
# How many observations the estimate from a shorter suffix counts for, beside a suffix's or a word's own.
SUFFIX_PRIOR = 5.0
WORD_PRIOR = 0.3


def read(path: Path) -> list[Sentence]:
    """The (form, UPOS) pairs of each sentence, without multiword tokens and empty nodes."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        blocks = [[x for x in tokens if not isinstance(x["id"], tuple)] for tokens in conllu.parse_incr(file)]
    sentences = [words for words in blocks if words]
    if not sentences:
        raise ValueError("it holds no sentences")
    for number, words in enumerate(sentences, 1):
        for position, word in enumerate(words, 1):
            where = f"{word.get('form')!r} in sentence {number}"
            if word.get("upos") in (None, "", "_"):
                raise ValueError(f"{where} has no UPOS tag in column 4")
            if word["id"] != position:
                raise ValueError(
                    f"{where} has the ID {word['id']}, not {position}; "
                    "blank lines must lie between sentences, and nowhere else"
                )
    return [[(word["form"], word["upos"].strip().upper()) for word in words] for words in sentences]


def read_argument(parser: argparse.ArgumentParser, path: Path) -> list[Sentence]:
    """As `read`, but a bad file ends the program with its name and the cause."""
    try:
        return read(path)
    except (OSError, EOFError, ValueError, conllu.exceptions.ParseException) as error:
        parser.error(f"cannot read {path} as UTF-8 CoNLL-U: {error}")


def suffixes(word: str) -> list[tuple[bool, str]]:
    """Whether the word is capitalised, with each of its endings from the empty one up."""
    sizes = range(min(LONGEST_SUFFIX, len(word)) + 1)
    return [(word[:1].isupper(), word[len(word) - size :].lower()) for size in sizes]


class Tagger:
    """A bigram HMM whose emissions back off from a word to its suffixes."""

    def __init__(self, sentences: list[Sentence]) -> None:
        pairs = Counter(pair for sentence in sentences for pair in sentence)
        self.tags = sorted({tag for _, tag in pairs})
        index = {tag: i for i, tag in enumerate(self.tags)}
        N = len(self.tags)

        # State N is the sentence boundary. Every count starts at one, so that no bigram is forbidden.
        moves = np.ones((N + 1, N + 1))
        for sentence in sentences:
            for before, after in pairwise([N, *(index[tag] for _, tag in sentence), N]):
                moves[before, after] += 1
        scores = np.log(moves / moves.sum(axis=1, keepdims=True))
        self.transition, self.initial, self.final = scores[:N, :N], scores[N, :N], scores[:N, N]

        self.by_word = defaultdict(lambda: np.zeros(N))
        self.by_suffix = defaultdict(lambda: np.zeros(N))
        for (word, tag), count in pairs.items():
            self.by_word[word][index[tag]] = count
        for word, counts in self.by_word.items():
            if counts.sum() <= RARE:
                for suffix in suffixes(word):
                    self.by_suffix[suffix] += counts
        totals = np.sum(list(self.by_word.values()), axis=0)
        self.prior = totals / totals.sum()

    def emission(self, word: str) -> NDArray[np.float64]:
        """log P(word | tag), up to a constant of the word, by Bayes' rule from P(tag | word)."""
        evidence = [(self.by_suffix.get(suffix), SUFFIX_PRIOR) for suffix in suffixes(word)]
        evidence.append((self.by_word.get(word, self.by_word.get(word.lower())), WORD_PRIOR))
        belief = self.prior
        for counts, weight in evidence:
            if counts is not None:
                belief = (counts + weight * belief) / (counts.sum() + weight)
        return np.log(belief / self.prior)

    def tag(self, sentences: list[list[str]]) -> list[str]:
        """The best tag sequence of every sentence, end to end in one list."""
        words = [word for sentence in sentences for word in sentence]
        rows = {word: self.emission(word) for word in set(words)}
        model = hd.chain(
            np.array([rows[word] for word in words]),
            self.transition,
            self.initial,
            self.final,
            lengths=[len(sentence) for sentence in sentences],
        )
        return [self.tags[state] for state in model.best().states]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="CoNLL-U file to count from, plain or .gz")
    parser.add_argument("test", type=Path, help="CoNLL-U file to tag and score, plain or .gz")
    args = parser.parse_args()
    train, test = read_argument(parser, args.train), read_argument(parser, args.test)

    tagger = Tagger(train)
    predicted = tagger.tag([[word for word, _ in sentence] for sentence in test])
    words, gold = zip(*(pair for sentence in test for pair in sentence), strict=True)
    right = np.array(predicted) == np.array(gold)
    unknown = np.array([word not in tagger.by_word for word in words])

    print(f"trained on {len(train)} sentences, {len(tagger.tags)} tags")
    print(f"tagged {len(test)} sentences, {len(words)} words")
    print(f"UPOS accuracy: {right.mean():.2%}")
    if unknown.any():
        print(f"on the {unknown.sum()} unknown words: {right[unknown].mean():.2%}")


if __name__ == "__main__":
    main()
