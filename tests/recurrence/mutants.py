"""The gallery's functions with one slip each, and small arguments for any of them."""

import ast
import copy
import re
from pathlib import Path

import numpy as np

_GALLERY = ast.parse((Path(__file__).parents[2] / "examples" / "gallery.py").read_text(encoding="utf-8"))
_DEFINED = [x for x in _GALLERY.body if isinstance(x, ast.FunctionDef)]
_FUNCTIONS = [x for x in _DEFINED if ast.unparse(x).startswith("@hd.recurrence")]
_HELPERS = [x for x in _DEFINED if not x.decorator_list]

# X is the expression that is replaced, Y another of the function, and N one of its names.
_EXPRESSIONS = """
None | ... | "text" | b"x" | 1j | 0.5 | -1 | 0 | True | 10**30 | 2**62 | 1e400 | math.nan | () | [] | {} | {1}
math | hd | len | hd.max | hd.grid | unknown | np.zeros(3) | np.newaxis | f"{X}" | lambda: X | (X, X) | [X]
-X | ~X | +X | not X | X + 1 | X - 1 | X * Y | X / 0 | X // 0 | X % Y | X ** -1 | X ** Y | X @ Y | X << -1
X & Y | X and Y | X or Y | X < Y | X == Y | X is Y | X is None | X in Y | X in (1, 2) | X == () | () == ()
X if Y else None | X if Y else Y | 1 if X else 0 | X[0] | X[-1] | X[Y] | X[:] | X[1:] | X[()] | X[...]
X[None] | X[Y, Y, Y] | X.T | X.shape | X.shape[5] | X.size | X.ndim | X.sum() | X() | X(Y) | (new := X)
len(X) | len() | abs(X) | abs() | abs(X, Y) | int(X) | float(X) | str(X) | bool(X) | round(X, 2) | pow(X)
sum(X) | sum() | sum(()) | sum(X, Y) | max() | max(X) | min(X, Y) | max(X, Y, key=abs) | any(X) | all()
list(X) | range(X) | range() | range(X, Y, 0) | range(X, Y, Y) | reversed(X) | enumerate(X) | enumerate()
zip(X, Y) | enumerate(X, Y) | hd.max() | hd.max(X) | hd.min(X, Y) | hd.max(*X) | hd.max(**X) | hd.grid(X)
hd.grid() | hd.grid(2)[0] | hd.grid(-1) | hd.maximum(X) | math.log(X) | math.log() | math.exp(X, Y)
math.gamma(X) | np.where(X) | np.where(X, Y, Y) | np.max(X) | np.sum(X) | np.clip(X) | np.add(X, Y, Y)
math.hypot() | ord(X) | [X for _ in Y] | (X for _ in range(2)) | sum(X for _ in range(Y))
hd.max(X for a, b in Y) | gain(X) | gain(X, Y, Y) | gain(*X) | gain(**X) | max(X for _ in range(2))
sum(X for _ in range(0)) | print(X) | (yield X)
"""
_STATEMENTS = """
pass | return | return X | return X, Y | continue | break | del N | N = X | N += X | N *= X | N **= 2
N = None | N[0] = X | N[0] += X | N.a = X | N, new = X | N, *new = X, Y, Y | N: int | N: int = X | X
print(X) | assert X | raise X | import os | global new | while X: pass | with X: pass | class New: pass
def new(): pass | N = N = X | if X: continue | if X: return Y | if X: N = Y | if X: new = hd.grid(2)
for N in X: pass | new = hd.grid(X) | for new in range(X): N += Y | for N[0] in range(X): pass
for new in (): N = X | a, b = hd.grid(2) | () = X
"""


def _forms(text):
    return re.split(r" \| |\n", text.strip())


def mutant(rng):
    """The text of a module whose last function has had one expression replaced, or one statement added."""
    function = copy.deepcopy(rng.choice(_FUNCTIONS))
    nodes = [x for statement in function.body for x in ast.walk(statement)]
    read = [
        x for x in nodes if isinstance(x, ast.expr) and isinstance(getattr(x, "ctx", ast.Load()), ast.Load)
    ]
    names = [x for x in read if isinstance(x, ast.Name)]
    old = rng.choice(read)

    def filled(form):
        parts = {"X": old, "Y": rng.choice(rng.choice([read, names])), "N": rng.choice(names)}
        return ast.parse(re.sub(r"\b[XYN]\b", lambda x: f"({ast.unparse(parts[x[0]])})", form)).body[0]

    if rng.random() < 0.25:
        body = rng.choice([x.body for x in (function, *nodes) if isinstance(getattr(x, "body", None), list)])
        body.insert(rng.randrange(len(body) + 1), filled(rng.choice(_forms(_STATEMENTS))))
    else:
        _Replacing(old, filled(rng.choice(_forms(_EXPRESSIONS))).value).visit(function)
    function.name = "f"
    return ast.unparse(ast.Module([*_HELPERS, function], [])) + "\n"


class _Replacing(ast.NodeTransformer):
    def __init__(self, old, new):
        self._old, self._new = old, new

    def visit(self, node):
        return self._new if node is self._old else self.generic_visit(node)


def ones_for(text):
    """Arguments for the last function, with every size 3."""
    function = ast.parse(text).body[-1]
    shapes = {x.arg: re.sub(r"[A-Za-z]", "3", x.value.value) for x in function.decorator_list[0].keywords}
    return {
        x.arg: np.ones([eval(extent) for extent in shapes.get(x.arg, "").split()], int)
        for x in function.args.args
    }
