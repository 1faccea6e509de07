"""Dynamic programming on hypergraphs: state a recurrence once, and get every query exactly."""

from hyperdp import display
from hyperdp.display import draw
from hyperdp.errors import ChartError, InputError, NoPathError, TooLargeError
from hyperdp.graph import (
    Axis,
    ChartBuilder,
    Edge,
    Hypergraph,
    Index,
    Inputs,
    Items,
    Labels,
    Length,
    Node,
    Path,
    Size,
    Weights,
    greatest,
    least,
    product,
    running,
    value,
    when,
)
from hyperdp.learn import HMM, HSMM, families
from hyperdp.models.alignment.ctc import ctc
from hyperdp.models.alignment.pairwise import alignment
from hyperdp.models.alignment.warping import dtw
from hyperdp.models.constraints.automaton import Automaton
from hyperdp.models.constraints.constrained import constrain
from hyperdp.models.core.codec import Codec
from hyperdp.models.core.distribution import Distribution
from hyperdp.models.core.feature_counts import Forbidden, Uses
from hyperdp.models.core.frames import Frames
from hyperdp.models.core.maps import Gather, TableMap
from hyperdp.models.online.decoder import OnlineDecoder
from hyperdp.models.parsing.cky import cky
from hyperdp.models.parsing.eisner import eisner
from hyperdp.models.parsing.grammar import Grammar, Word
from hyperdp.models.parsing.pcfg import pcfg
from hyperdp.models.sequence.chain import chain
from hyperdp.models.sequence.neural import viterbi_decode
from hyperdp.models.sequence.semi_markov import semi_markov
from hyperdp.operations import (
    Count,
    binarize,
    constrained_path,
    filter,
    from_networkx,
    load,
    prune,
    save,
    to_networkx,
)
from hyperdp.passes import (
    best_path,
    count,
    cross_entropy,
    edge_marginals,
    entropy,
    expectation,
    inside,
    inverse_transform,
    kbest,
    kl,
    marginals,
    min_risk,
    outside,
    sample,
    score,
    transform,
)
from hyperdp.passes.runtime.jobs import progress
from hyperdp.passes.runtime.threads import get_num_threads, set_num_threads
from hyperdp.recurrence import Recurrence, grid, maximum, memo, minimum, recurrence
from hyperdp.semirings import (
    Boolean,
    Counting,
    Domain,
    Log,
    LogViterbi,
    MinMax,
    Real,
    Semiring,
    Tropical,
    Viterbi,
    check_semiring,
)

# Not in __all__, so that `from hyperdp import *` leaves Python's own alone.
max, min = maximum, minimum
del maximum, minimum

__all__ = [
    "HMM",
    "HSMM",
    "Automaton",
    "Axis",
    "Boolean",
    "ChartBuilder",
    "ChartError",
    "Codec",
    "Count",
    "Counting",
    "Distribution",
    "Domain",
    "Edge",
    "Forbidden",
    "Frames",
    "Gather",
    "Grammar",
    "Hypergraph",
    "Index",
    "InputError",
    "Inputs",
    "Items",
    "Labels",
    "Length",
    "Log",
    "LogViterbi",
    "MinMax",
    "NoPathError",
    "Node",
    "OnlineDecoder",
    "Path",
    "Real",
    "Recurrence",
    "Semiring",
    "Size",
    "TableMap",
    "TooLargeError",
    "Tropical",
    "Uses",
    "Viterbi",
    "Weights",
    "Word",
    "alignment",
    "best_path",
    "binarize",
    "chain",
    "check_semiring",
    "cky",
    "constrain",
    "constrained_path",
    "count",
    "cross_entropy",
    "ctc",
    "display",
    "draw",
    "dtw",
    "edge_marginals",
    "eisner",
    "entropy",
    "expectation",
    "families",
    "filter",
    "from_networkx",
    "get_num_threads",
    "greatest",
    "grid",
    "inside",
    "inverse_transform",
    "kbest",
    "kl",
    "least",
    "load",
    "marginals",
    "memo",
    "min_risk",
    "outside",
    "pcfg",
    "product",
    "progress",
    "prune",
    "recurrence",
    "running",
    "sample",
    "save",
    "score",
    "semi_markov",
    "set_num_threads",
    "to_networkx",
    "transform",
    "value",
    "viterbi_decode",
    "when",
]
