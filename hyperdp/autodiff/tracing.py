"""Refuses torch's tracers. It imports nothing of torch: a tracer that is not loaded is not running."""

from __future__ import annotations

import sys

from hyperdp.errors import InputError


def refuse_tracing() -> None:
    """A trace records torch's operators and not the passes, so it would hold their results as constants."""
    torch = sys.modules.get("torch")
    if torch is None or torch.compiler.is_dynamo_compiling():  # it breaks its graph at a query, and runs that
        return
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if torch.jit.is_tracing():
        tracer = "torch.jit.trace or torch.onnx.export"
    elif proxies and proxies.get_innermost_proxy_mode() is not None:
        tracer = "torch.export, make_fx or torch.onnx.export"
    elif torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        tracer = "a CUDA graph"
    else:
        return
    raise InputError(
        f"hyperdp cannot be traced by {tracer}: the trace would repeat this input's result for every other. "
        "Trace the network that makes the scores and call hyperdp on its output, or use torch.compile"
    )
