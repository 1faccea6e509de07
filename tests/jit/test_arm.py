"""Every kind of kernel compiles for 64-bit Arm. It is not run."""

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir

import hyperdp as hd
from hyperdp import jit
from hyperdp.jit import processor, values

TRIPLE = "aarch64-unknown-linux-gnu"


def assembly(machine, emit, shape):
    module = ir.Module()
    module.triple = TRIPLE
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [values.INT] * 2), "kernel")
    builder = ir.IRBuilder(function.append_basic_block())
    token = values.target.set(values.Target(None, builder))
    with jit.body():
        emit(*(jit.Pointer(jit.Value(x), "i64") for x in function.args), *shape)
    values.target.reset(token)
    builder.ret_void()
    assert "llvm.x86" not in str(module)
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    return machine.emit_assembly(parsed)


def test_kernels_compile_for_arm(monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple(TRIPLE).create_target_machine(opt=1)
    except RuntimeError:
        pytest.skip("this build of llvmlite has no Arm target")
    used, compile_kernel = {}, jit.compile_kernel
    monkeypatch.setattr(jit, "compile_kernel", lambda *key: used.setdefault(key, compile_kernel(*key)))
    # Sizes that no other test uses, so that each routine is put together here.
    for model in (
        hd.chain(np.zeros((777, 5)), np.zeros((5, 5))),
        hd.chain(np.zeros((777, 201), np.float32), np.zeros((201, 201))),
        hd.semi_markov(np.zeros((77, 13)), np.zeros((13, 13)), np.zeros((13, 21)), tail=np.zeros(13)),
    ):
        model.best(), model.marginals()
    small = hd.chain(np.zeros((6, 5)), np.zeros((5, 5))).graph
    hd.edge_marginals(small, np.ones(len(small.edges)), weight_type=hd.Real)

    monkeypatch.setattr(processor, "_target", lambda: (TRIPLE, ["+neon"]))
    code = {emit.__name__: assembly(machine, emit, shape) for emit, *shape in used}
    assert set(code) >= {
        "drive",
        "load",
        "prepare",
        "inside",
        "posterior",
        "finish",
        "outside",
        "trace",
        "unload",
    }
    assert all("ret" in text for text in code.values())
