"""Prints each ratio beside its target, as Markdown. Answers are checked before anything is timed."""

import argparse
import importlib

import hyperdp as hd
from benchmarks.timing import HEADER
from benchmarks.workloads import RECURRENCES

GROUPS = {
    "chains": ("Chains", "chains.table"),
    "few-states": ("Long chains with few states", "chains.few_states"),
    "durations": ("Duration models", "durations.table"),
    "mhsmm": ("Duration models beside mhsmm", "mhsmm.table"),
    "cap": ("The cost of a longer cap", "durations.cost_of_the_cap"),
    "flat": ("Where the cut-off never fires", "durations.without_cutoff"),
    "fitting": ("Fitting", "fitting.table"),
    "batches": ("Batches, small calls and real data", "batches.table"),
    "training": ("Training", "training.table"),
    "trees": ("Parsers", "trees.table"),
    "alignment": ("Alignment and CTC", "alignment.table"),
    "proteins": ("Proteins", "alignment.proteins"),
    "warping": ("Time warping", "alignment.warping"),
    "charts": ("Your own charts", "charts.table"),
    "recurrences": ("Recurrences", "recurrences.table"),
    "reading": ("Reading a path", "reading.table"),
    "queries": ("Other queries", "queries.table"),
    "rivals": ("Other calls with a peer", "rivals.table"),
    "startup": ("Start-up and growth", "startup.table"),
    "limits": ("Distance from the processor's limits", "limits.table"),
    "random-chains": ("Chains of random sizes", "chains.random_sizes"),
    "random-durations": ("Duration models of random sizes", "durations.random_sizes"),
    "random-recurrences": ("Recurrences of random sizes", "recurrences.random_sizes"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="group", help=f"{', '.join(GROUPS)}; by default all")
    parser.add_argument("--count", type=int, default=24, help="problems in each random group")
    parser.add_argument("--seed", type=int, default=2, help="for the random groups")
    parser.add_argument(
        "--only",
        type=lambda names: names.split(","),
        default=[],
        metavar="NAME,...",
        help="the gallery's functions to time in recurrences, random-recurrences and reading",
    )
    args = parser.parse_args()
    if unknown := set(args.only) - set(RECURRENCES):
        parser.error(f"--only takes {', '.join(RECURRENCES)}; not {', '.join(unknown)}")
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no group is named {', '.join(unknown)}")
    print(f"All threads: {hd.get_num_threads()}.")
    for group in args.groups or GROUPS:
        title, function = GROUPS[group]
        module, name = function.split(".")
        rows = getattr(importlib.import_module(f"benchmarks.{module}"), name)
        print(f"\n### {title}\n\n{HEADER}")
        draws = (args.count, args.seed) if group.startswith("random") else ()
        for row in rows(*draws, args.only) if module in ("recurrences", "reading") else rows(*draws):
            print(row, flush=True)


main()
