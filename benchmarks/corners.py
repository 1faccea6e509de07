"""Every public call, on a tiny input and on two that differ tenfold in the work that the manual states.

Times are processor milliseconds on one thread. A call that grows over 15 times may just have left a cache,
so it is timed on a further tenfold.
"""

import argparse
import functools
import re
import time
from collections.abc import Callable, Iterator

import hyperdp as hd
from benchmarks.catalogue import SUBJECTS
from benchmarks.timing import Call

TINY, MOST_GROWTH = 0.002, 15


def milliseconds(call: Call) -> float:
    times = []
    while len(times) < 2 or (sum(times[1:]) < 0.05 and len(times) < 200):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1e3 * min(times)


def rows(subject: Callable[[float], dict[str, Call]], wanted: str) -> Iterator[str]:
    calls = functools.cache(subject)
    for name in calls(TINY):
        if re.search(wanted, title := f"{subject.__name__}: {name}"):
            tiny, once, tenfold = (milliseconds(calls(scale)[name]) for scale in (TINY, 1, 10))
            further = ""
            if tenfold > MOST_GROWTH * once:
                growth = milliseconds(calls(100)[name]) / tenfold
                further = f"{growth:.1f}" + " **missed**" * (growth > MOST_GROWTH)
            yield f"| {title} | {tiny:.3g} | {once:.3g} | {tenfold:.4g} | {tenfold / once:.1f} | {further} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.corners", description=__doc__)
    parser.add_argument("subjects", nargs="?", default="", help="a pattern, such as chain|eisner")
    parser.add_argument("calls", nargs="?", default="", help="a pattern, such as sample")
    args = parser.parse_args()
    hd.set_num_threads(1)
    print("| Call | Tiny | Once | Ten times | Growth | Further |\n|---|--:|--:|--:|--:|--:|")
    for subject in SUBJECTS:
        for row in rows(subject, args.calls) if re.search(args.subjects, subject.__name__) else ():
            print(row, flush=True)
