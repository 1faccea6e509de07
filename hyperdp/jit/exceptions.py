"""Carries an exception from a user's compiled function out of the kernel that called it."""

from __future__ import annotations

import threading
from typing import Any

from llvmlite import ir

from hyperdp.jit.control import give_up, when
from hyperdp.jit.values import INT, Value, builder, target

RAISED = 4
_pending = threading.local()


def raise_alarm_at(address: Value) -> None:
    """Set the address to which this kernel writes `RAISED`, before it exits, if a user's function raises."""
    target.set(target.get()._replace(alarm=address))


def catch(status: Any) -> None:
    """If numba's call `status` is an error, save the exception for `reraise` and exit the kernel."""
    context, code, alarm = target.get()
    failed = Value(status.is_error)
    with when(failed, likely=False):
        python = context.get_python_api(code)
        gil = python.gil_ensure()
        context.call_conv.raise_error(code, python, status)
        cells = [python.alloca_obj() for _ in range(3)]  # the type, the value and the traceback
        for name in "PyErr_Fetch", "PyErr_NormalizeException":
            kind = ir.FunctionType(ir.VoidType(), [cell.type for cell in cells])
            code.call(python._get_function(kind, name), cells)  # noqa: SLF001 (numba wraps neither in public)
        keep = code.inttoptr(INT(id(_keep)), python.pyobj)
        python.decref(python.call_function_objargs(keep, [code.load(cells[1])]))
        for cell in cells:
            python.decref(code.load(cell))
        python.gil_release(gil)
        if alarm is not None:
            builder().store(INT(RAISED), builder().inttoptr(alarm.code, INT.as_pointer()))
    give_up(failed)


def _keep(error: BaseException) -> None:
    _pending.error = error


def reraise() -> None:
    """Raises what the last kernel on this thread has caught, if anything."""
    if (error := vars(_pending).pop("error", None)) is not None:
        raise error
