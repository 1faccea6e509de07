"""Segment a genome by base composition, with an HMM fitted to its bases alone.

FASTA holds one record of DNA or RNA. Gaps and ambiguous codes, such as N, count as missing.
"""

import argparse
import gzip
import re
from pathlib import Path

import numpy as np
from Bio import SeqIO
from numpy.typing import NDArray

import hyperdp as hd

BASES, UNKNOWN = "ACGT", "NRYSWKMBDHVX.-"


def read(path: Path) -> NDArray[np.object_]:
    """The bases of the record, with None for each unknown one."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        # This dialect allows blank lines and comments before the record.
        records = list(SeqIO.parse(file, "fasta-pearson"))
    if len(records) != 1:
        raise ValueError(f"it holds {len(records)} FASTA records, each a line that starts with '>'; give one")
    letters = str(records[0].seq).upper().replace("U", "T")
    if other := re.search(f"[^{BASES}{UNKNOWN}]", letters):
        raise ValueError(f"position {other.start() + 1} holds {other[0]!r}, which is no nucleotide code")
    return np.array([letter if letter in BASES else None for letter in letters], dtype=object)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fasta", type=Path, help="a genome, such as that of phage lambda; plain or .gz")
    path = parser.parse_args().fasta
    model = hd.HMM(2, hd.families.Categorical(symbols=BASES), random_state=0)
    try:
        bases = read(path)
        model.fit(bases)
    except (OSError, EOFError, ValueError) as error:
        parser.error(f"cannot segment {path}: {error}")

    posterior = model.predict_proba(bases)
    print(f"{len(bases)} bases, log-likelihood {model.score(bases):.1f}")
    print(f"{'first':>8}{'last':>8}{'state':>7}{'G+C':>7}{'posterior':>11}")
    for start, stop, state in model.posterior(bases).best().segments:
        a, c, g, t = (np.sum(bases[start:stop] == base) for base in BASES)
        share, confidence = (g + c) / max(a + c + g + t, 1), posterior[start:stop, state].mean()
        print(f"{start + 1:>8}{stop:>8}{state:>7}{share:>7.3f}{confidence:>11.3f}")


if __name__ == "__main__":
    main()
