"""Operations on whole graphs: cutting them down, constraining them, converting and storing them."""

from hyperdp.operations.binarizing import binarize
from hyperdp.operations.constraints import Count, constrained_path
from hyperdp.operations.files import load, save
from hyperdp.operations.networks import from_networkx, to_networkx
from hyperdp.operations.pruning import filter, prune

__all__ = [
    "Count",
    "binarize",
    "constrained_path",
    "filter",
    "from_networkx",
    "load",
    "prune",
    "save",
    "to_networkx",
]
