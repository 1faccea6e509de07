"""What threads cost when other processes keep the cores busy.

    python -m benchmarks.busy

Stalls are what matters here, so it reports mean times and not the best.
"""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np

import hyperdp as hd

TURNS = 12
SPIN = "import time\nend = time.monotonic() + 300\nwhile time.monotonic() < end: pass"


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", SPIN]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def seconds(model: hd.Distribution, threads: int | None) -> float:
    hd.set_num_threads(threads)
    time.sleep(0.5)  # so that each call finds out for itself whether the cores are busy
    start = time.perf_counter()
    model.marginals()
    return time.perf_counter() - start


def main() -> None:
    rng = np.random.default_rng(0)
    model = hd.chain(rng.normal(size=(3000, 256)), rng.normal(size=(256, 256)))
    model.marginals()
    print("| Busy processes | One thread, ms | Default threads over one |\n|--:|--:|--:|")
    for count in 0, 2, 3, 5:
        with busy_processes(count):
            one, default = np.mean([[seconds(model, 1), seconds(model, None)] for _ in range(TURNS)], axis=0)
        print(f"| {count} | {1e3 * one:.0f} | {default / one:.2f} |", flush=True)


if __name__ == "__main__":
    main()
