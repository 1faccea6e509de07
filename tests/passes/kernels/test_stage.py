"""Ready models get the faster methods. No answer would show the loss of one: it would only come later."""

import numpy as np
import pytest
from llvmlite import ir

import hyperdp as hd
from hyperdp import jit
from hyperdp.jit import values
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.methods.banded import Banded, Small
from hyperdp.passes.kernels.methods.chunked import Chunked
from hyperdp.passes.kernels.methods.cutoff import CutOff
from hyperdp.passes.kernels.methods.plain import Plain
from hyperdp.passes.kernels.methods.recurrent import Recurrent
from hyperdp.passes.kernels.methods.shared_exponent import SharedExponent
from hyperdp.passes.kernels.methods.window import MovingWindow
from hyperdp.passes.kernels.stage import method_for
from tests.passes.plans import plan_of


def faster_methods(model, ring):
    """A method emits code as it is made, so each is made in a function that is never compiled."""
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [values.INT] * 2), "kernel")
    shapes = [stage.shape for stage in plan_of(model).stages]
    token = values.target.set(values.Target(None, ir.IRBuilder(function.append_basic_block())))
    try:
        with jit.body():
            machine = Machine(*(jit.Pointer(jit.Value(x), "i64") for x in function.args), ring.family)
            return {type(method_for(machine, x.step, block)) for x in shapes for block in x.blocks} - {Plain}
    finally:
        values.target.reset(token)


@pytest.mark.parametrize(
    ("states", "ring", "method"),
    [
        (2, hd.LogViterbi, Small),
        (32, hd.LogViterbi, Small),
        (65, hd.LogViterbi, Banded),
        (2, hd.Log, Recurrent),
        (32, hd.Log, Recurrent),
        (65, hd.Log, SharedExponent),
    ],
)
def test_a_chain_gets_the_method_for_its_size_and_semiring(states, ring, method):
    # One tile of registers holds 64 states with AVX-512, and 32 without.
    model = hd.chain(np.zeros((100, states)), np.zeros((states, states)))
    assert faster_methods(model, ring) == {method}


@pytest.mark.parametrize(
    ("ring", "methods"),
    [(hd.LogViterbi, {Small, CutOff}), (hd.Log, {SharedExponent, Chunked})],
    ids=["LogViterbi", "Log"],
)
class TestDurationModel:
    tables = np.zeros((100, 5)), np.zeros((5, 5)), np.zeros((5, 20))

    def test_long_segments_are_cut_off(self, ring, methods):
        assert faster_methods(hd.semi_markov(*self.tables), ring) == methods

    def test_a_tail_adds_a_moving_window(self, ring, methods):
        model = hd.semi_markov(*self.tables, tail=np.full(5, -0.25))
        assert faster_methods(model, ring) == methods | {MovingWindow}
