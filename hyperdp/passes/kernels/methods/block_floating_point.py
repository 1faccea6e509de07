"""Block floating point: floats that share one exponent, so that a sum of products is only multiply-adds.

The largest of a group is scaled to 2**BOOST, and those too small for a float are raised to 2**-BOOST. No
product of two then underflows: a sum is 0 only if it is truly 0, and one of at least `TRUSTED` has full
precision. A sum between the two must be recomputed in (mantissa, exponent) pairs.
"""

from __future__ import annotations

from hyperdp import jit
from hyperdp.semirings import Weight

BOOST = 480.0
TRUSTED = 2.0**110

LARGEST_RATE = 2.0**860
"""A posterior is a rate times a product of two unboosted floats. Above this rate, their error matters."""


def boosted(weight: Weight, top: jit.Value) -> jit.Value:
    """A pair as a plain float, relative to the shared exponent `top`."""
    return jit.scale(weight[0], jit.maximum(weight[1] - top + BOOST, -BOOST))


def is_doubtful(total: jit.Value) -> jit.Value:
    """Whether a sum may have lost precision, and must be recomputed in pairs."""
    return (total > 0.0) & (total < TRUSTED)


def unboosted(total: jit.Value, tops: jit.Value) -> Weight:
    """A sum of products of two boosted floats, as a pair. `tops` is the sum of the two shared exponents."""
    mantissa, exponent = jit.split(total)
    return mantissa, exponent + (tops - 2 * BOOST)
