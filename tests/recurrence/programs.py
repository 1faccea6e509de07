"""Writes random programs in the language of recurrences, and arguments for them. Most are right."""

import numpy as np

from tests.recurrence.arithmetic import REALS, Arithmetic, Index

HEADER = """\
def gain(values, a, b):
    if a == b:
        return values[a]
    return (values[a] - values[b]) ** 2 / (1 + abs(a - b))


def either(first, second, bonus=0.5):
    return {choose}(first, second + bonus)


@hd.recurrence(x="n+1", y="m+1", e="n", w="n+1 m+1", t="m+1 m+1", z="n+1", q="m+1")
def f(x, y, e, w, t, z, q, k, c):
    n, m = len(e), w.shape[1] - 1
"""
"""`w` is only added or subtracted. `z` holds indices up to m, and `q` up to n. `k` is an integer."""


class Writer(Arithmetic):
    def __init__(self, form, constants, is_short=False):
        super().__init__(form, constants, is_short)
        self._choose = self._pick("hd.max", "hd.min")
        self._grids, self._done, self._lines = {}, [], []
        self._held = 0  # the depth at which the last statement has left an item in a local name
        self._own, self._before, self._turned, self._is_diagonal = {}, [], set(), False

    def text(self):
        for _ in range(self._few(1, 1, 1, 2)):
            self._pick(self._chain, *[self._nest] * 5)
        grids = [
            f"    {name} = hd.grid({', '.join(f'{x.size} + 1' for x in indices)})"
            for name, indices in self._grids.items()
        ]
        lines = [*grids, *self._lines, f"    return {self._result()}"]
        body = "\n".join(lines) + "\n"
        has_choices = self._choose in body or "either(" in body  # without any, it has scores
        return HEADER.format(choose=self._choose if has_choices else "hd.max") + body

    def _write(self, depth, line):
        self._lines.append("    " * depth + line)

    # Loops and statements.

    def _nest(self):
        headers, indices = self._loops()
        self._is_diagonal = len(headers[0]) == 0
        depths = [len(indices)] * self._few(1, 1, 2)
        if len(indices) > 1 and not (self._is_diagonal or self._is_short) and self._chance(0.3):
            depths.insert(self._pick(0, len(depths)), self._form.randrange(1, len(indices)))
        names = self._new_grids([indices[:depth] for depth in depths])
        self._before, opened = [], 0
        for name, own in self._own.items():
            for level in range(opened, len(own)):
                for indent, line in headers[level]:
                    self._write(level + indent, line)
            opened = len(own)
            self._statement(name, own, is_last=name == names[-1])
            self._before.append(name)
        self._done += names

    def _chain(self):
        """Steps over states, with the plain tables that shortcuts look for."""
        scope = [Index("i", "n"), Index("j", "m")]
        names = self._new_grids([scope] * self._pick(1, 2))

        def item(name, *parts):
            return f"{name}[{', '.join(self._stored(name, parts))}]"

        self._write(1, "for j in range(m + 1):")
        self._write(2, f"{item(names[-1], '0', 'j')} = {self._pick('y[j]', 'w[0, j]', '0')}")
        self._write(1, "for i in range(1, n + 1):")
        self._write(2, "for j in range(m + 1):")
        for k, name in enumerate(names):
            source, row = names[k - 1], "i" if k else f"i - {self._pick(1, self._small)}"
            move, frame = self._pick("t[r, j]", "t[j, r]", "c * t[r, j]"), self._pick("w[u, j]", "-w[u, j]")
            states = self._pick("m + 1", "m + 1", f"max(0, j - {self._small()}), j + 1", "j, m + 1")
            segment = (
                f"{item(source, row + ' - d', 'j')} + t[j, d] + sum({frame} for u in range(i - d, i + 1))"
            )
            moved = item(source, row, f"j - {self._small()}")
            ways = self._pick(
                f"{self._choose}({item(source, row, 'r')} + {move} for r in range({states}))",
                f"{self._choose}({segment} for d in range(m + 1))",
                f"{self._choose}({item(source, row, 'j')}, {moved} + y[j])",
            )
            self._write(3, f"{item(name, 'i', 'j')} = {ways}{self._pick('', ' + w[i, j]', ' + w[i, z[i]]')}")
        self._done += names

    def _new_grids(self, indices):
        self._own = {chr(ord("A") + len(self._grids) + k): own for k, own in enumerate(indices)}
        self._turned |= {name for name in self._own if self._chance(0.2)}
        self._grids |= {name: self._stored(name, own) for name, own in self._own.items()}
        return list(self._own)

    def _stored(self, name, parts):
        return parts[::-1] if name in self._turned else parts

    def _loops(self):
        """For each level, its lines with their indents; and the indices that they give."""
        if self._chance(0.12):
            inner = [(1, "for i in range(max(0, d - m), min(n, d) + 1):"), (2, "j = d - i")]
            return [[], [(0, "for d in range(n + m + 1):"), *inner]], [Index("i", "n"), Index("j", "m")]
        if self._chance(0.1):
            inner = [(1, "for i in range(n + 1 - d):"), (2, "j = i + d")]
            return [[], [(0, "for d in range(n + 1):"), *inner]], [Index("i", "n", -1), Index("j", "n")]
        headers, indices = [], []
        for name in "ijh"[: self._pick(1, 1, 2, 2, 2, 2, 3)]:
            size, sign = self._pick("n", "m"), self._pick(1, 1, -1)
            header = [(1, f"for {name} in {self._range(indices, size, sign)}:")]
            if indices and sign == 1 and self._chance(0.1):
                outer = indices[-1].name
                header = [(1, f"for {name}s in range({outer}, {outer} + {size} + 1):")]
                header.append((2, f"{name} = {name}s - {outer}"))
            headers.append(header)
            indices.append(Index(name, size, sign))
        return headers, indices

    def _statement(self, name, scope, is_last):
        depth, parts = len(scope) + 1, [x.name for x in scope]
        held, self._held = 0 < self._held <= depth, 0
        if self._chance(0.025):
            parts[-1] = self._pick(
                f"{parts[-1]} // 2", f"{parts[-1]} + 1", self._index(scope, scope[-1].size)
            )
        head = f"{name}[{', '.join(self._stored(name, parts))}]"
        if is_last and self._chance(0.1):
            self._write(depth, f"if {self._condition(scope)} and {self._condition(scope)}:")
            self._write(depth + 1, "continue")
        match self._few("plain", "plain", "plain", "branches", "local", "held", "total"):
            case "branches":
                self._write(depth, f"if {self._condition(scope)}:")
                self._write(depth + 1, f"{head} = {self._score(scope)}")
                self._write(depth, self._pick("else:", f"elif {self._condition(scope)}:"))
                self._write(depth + 1, f"{head} = {self._ways(scope, self._depth)}")
            case "local":
                self._write(depth, f"before = {self._started(scope)}")
                self._write(depth, f"if {self._condition(scope)}:")
                self._write(depth + 1, f"before = before + {self._score(scope)}")
                self._write(depth, f"{head} = before + {self._score(scope)}")
            case "held" if not is_last:
                self._write(depth, f"held = {self._item(scope, scope) if self._chance(0.8) else head}")
                self._write(depth, f"{head} = {self._started(scope)}")
                self._held = depth
            case "total":
                inner, loop = self._generator(scope)
                self._write(depth, "total = 0")
                self._write(depth, f"{loop}:")
                self._write(depth + 1, f"total += {self._real([*scope, inner], 1)}")
                self._write(depth, f"{head} = {self._started(scope)} + total")
            case _:
                ways = self._started(scope)
                self._write(depth, f"{head} = {f'{self._choose}(held, {ways})' if held else ways}")

    def _result(self):
        name = self._pick(*list(self._grids)[-2:])
        indices = self._grids[name]
        last = f"{name}[{', '.join(x.size if x.sign == 1 else '0' for x in indices)}]"
        loops = " ".join(f"for {x.name} in range({x.size} + 1)" for x in indices)
        anywhere = f"{self._choose}({name}[{', '.join(x.name for x in indices)}] {loops})"
        return self._pick(last, anywhere, anywhere, f"{self._choose}({last}, {self._score([])} - 9)")

    # Items and choices.

    def _started(self, scope):
        """With an alternative that needs no item."""
        ways, start = self._ways(scope, self._depth), self._score(scope)
        at_edge = " or ".join(f"{x.name} == {'0' if x.sign == 1 else x.size}" for x in scope)
        return self._pick(f"{self._choose}({start}, {ways})", f"({start} if {at_edge} else {ways})")

    def _ways(self, scope, depth, heads=None):
        heads = heads or scope

        def inner():
            return self._ways(scope, depth - 1, heads)

        def step():
            return f"{self._item(scope, heads)} {self._pick('+', '+', '-')} {self._score(scope)}"

        if not depth:
            return self._pick(step, step, lambda: self._item(scope, heads))
        return self._pick(
            step,
            lambda: f"{self._choose}({inner()}, {inner()})",
            lambda: f"{self._choose}({inner()}, {step()}, {step()})",
            lambda: self._over(scope, depth, heads),
            lambda: self._over(scope, depth, heads),
            lambda: self._segment(scope, heads),
            lambda: f"{inner()} + {inner()}",
            lambda: f"({inner()} if {self._condition(scope)} else {inner()})",
            lambda: f"either({inner()}, {step()})",
        )

    def _over(self, scope, depth, heads):
        loops = []
        for _ in range(self._pick(1, 1, 1, 2)):
            index, loop = self._generator(scope)
            scope = [*scope, index]
            loops.append(loop + (f" if {self._condition(scope)}" if self._chance(0.25) else ""))
        return f"{self._choose}({self._ways(scope, depth - 1, heads)} {' '.join(loops)})"

    def _segment(self, scope, heads):
        """A choice of lengths, with a sum that slides with the outer index."""
        name, (t, size, sign) = self._pick(*self._own), heads[0]
        d, others = f"r{next(self._fresh)}", [self._index(heads, x.size) for x in self._own[name][1:]]
        if self._is_diagonal:
            others = [heads[1].name]
        item = f"{name}[{', '.join(self._stored(name, [f'{t} - {sign} * ({d} + 1)', *others]))}]"
        frames = f"range({t} - {d}, {t} + 1)" if sign == 1 else f"range({t}, {t} + {d} + 1)"
        term = self._pick(f"{REALS[size]}[u]", lambda: self._score([*heads[1:], Index("u", size)]))
        lengths = self._pick("m + 1", "m + 1", "min(k, m + 1)")
        return f"{self._choose}({item} + y[{d}] + sum({term} for u in {frames}) for {d} in range({lengths}))"

    def _item(self, scope, heads):
        name = self._pick(*self._own, *self._own, *self._done)
        if name in self._done or self._chance(0.03):
            return f"{name}[{', '.join(self._anywhere(scope, x) for x in self._grids[name])}]"
        own = self._own[name]
        shared = min(len(own), len(heads))
        level = self._form.randrange(shared + (name in self._before))
        parts = [x.name for x in own[:level]]
        parts += [self._earlier(scope, x) for x in own[level : min(level + 1, shared)]]
        for x in own[len(parts) :]:
            if self._is_diagonal or (x in heads and self._chance(0.5)):
                parts.append(self._pick(x.name, self._earlier(scope, x)))
            else:
                parts.append(self._anywhere(scope, x))
        return f"{name}[{', '.join(self._stored(name, parts))}]"

    def _earlier(self, scope, index):
        step = self._pick(
            self._small,
            self._small,
            self._small,
            lambda: f"({self._small()} + {scope[-1].name})",
            lambda: self._pick(f"(1 + {self._lookup(scope, 'n')})", "(1 + abs(k))", "(k + 2)"),
        )
        return f"{index.name} {'-' if index.sign == 1 else '+'} {step}"

    def _anywhere(self, scope, index):
        return self._index(scope, index.size) + self._pick(
            "", "", f" + {self._small()}", f" - {self._small()}"
        )


def arguments(rng, n, m):
    """Now and then with an integer out of range, a NaN, or a forbidden score."""
    x, y, e, w, t = (rng.normal(size=shape) for shape in (n + 1, m + 1, n, (n + 1, m + 1), (m + 1, m + 1)))
    z, q = rng.integers(m + 1, size=n + 1), rng.integers(n + 1, size=m + 1)
    if rng.random() < 0.1:
        z[rng.integers(n + 1)] = rng.choice([-1, m + 1])
    if rng.random() < 0.2:
        w[rng.integers(n + 1), rng.integers(m + 1)] = rng.choice([np.nan, np.inf, -np.inf])
    scalars = {"k": int(rng.choice([-2, 0, 1, 1, 2, 2, 3, 4])), "c": float(rng.normal())}
    return {"x": x, "y": y, "e": e, "w": w, "t": t, "z": z, "q": q, **scalars}
