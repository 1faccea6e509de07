"""Random charts in the notation of `written`: a known recurrence, stored another way and then miswritten."""

import re

CHAIN = """items x[n,m] root[]
labels frame[n,m] move[m,m]
x[0,s] = frame[0,s] ; s 0:m
repeat 1:n
  x[t,s] = x[t-1,p] move[p,s] frame[t,s] ; s 0:m ; p 0:m
root[] = x[n-1,s] ; s 0:m
root root[]"""

SEGMENTS = """items x[n,m] y[n,m] root[]
labels frame[n,m] move[m,m] span[m,18]
repeat 0:n
  y[t,s] = x[t-1,p] move[p,s] | span[s,k] ; s 0:m ; p 0:m,99*t ; k 0:1-t
  x[t,s] = y[t-d,s] span[s,d] ~frame[t-d,s] ; s 0:m ; d 0:t+1,18
root[] = x[n-1,s] ; s 0:m
root root[]"""

WINDOW = """items x[n,m] w[n,m] root[]
labels frame[n,m]
x[0,s] = leaf ; s 0:m
repeat 1:n
  w[t,s] = ~frame[t-d,s] ; s 0:m ; d 2:t,3
  x[t,s] = x[t-1,s] frame[t,s] | x[t-1,s] w[t,s] ; s 0:m
root[] = x[n-1,s] ; s 0:m
root root[]"""

TREES = """items x[n,n]
labels frame[n,m] span[n,n]
x[0,i] = frame[i,s] ; i 0:n ; s 0:m
repeat 1:n
  x[t,i] = x[k,i] x[t-1-k,i+k+1] span[i,i+t] ; i 0:n-t ; k 0:t
root x[n-1,0]"""

WAVEFRONT = """items x[n+1,m+1]
labels frame[n,m]
x[0,j] = leaf ; j 0:m+1
x[i,0] = leaf ; i 1:n+1
repeat 0:n+m-1
  x[i+1,t-i+1] = x[i,t-i] frame[i,t-i] | x[i+k,t-i+1-k] ; i 0,t-m+1:n,t+1 ; k 0:2
root x[n,m]"""

SPARSE = """items x[n,3] root[]
labels frame[n,m] move[5]
vector v 0 2 2 5
vector u 1 2 0 1 2
x[0,s] = leaf ; s 0:3
repeat 1:n
  x[t,s] = x[t-1,u(k)] move[k] frame[t,0] | x[t-1,u(s)] ; s 0:3 ; k v(s):v(s+1)
root[] = x[n-1,s] ; s 0:3
root root[]"""

LINE = """items x[n+1]
labels frame[n,m] span[4]
vector v 2 0 1 3
x[0] = leaf
repeat 0:n
  x[t+1] = x[t-d] span[v(d)] ~frame[t-d,0] | x[t] frame[t,s] span[k] ; d 0:t+1,4 ; s 0:m ; k 0:s+1,4
root x[n]"""

DIGITS = """items x[n,6] y[n,2,m] root[]
labels frame[n,m] move[3,6]
x[0,3*a+b] = move[b,a] ; a 0:2 ; b 0:3
repeat 1:n
  y[t,a,s] = x[t-1,3*a+b] frame[t,s] ; a 0:2 ; s 0:m ; b 0:3
  x[t,3*a+b] = y[t,a,s] move[b,k] ; a 0:2 ; b 0:3 ; s 0:m ; k b:6
root[] = x[n-1,k] ; k 0:6
root root[]"""

RECURRENCES = [CHAIN, SEGMENTS, WINDOW, TREES, WAVEFRONT, SPARSE, LINE, DIGITS]
HUGE = [2**31, 2**32, 2**40, 2**50, 2**61, 2**62, 2**63 - 1, 2**63, 2**64, 10**30]
_EXPRESSION = re.compile(r"(?<=[\[,:])[^\[\],:\s]+|(?<= )[^\[\],:\s]+(?=[,:])")


def mutant(rng):
    """`rng` is a `random.Random`. About half are valid."""
    lines = rng.choice(RECURRENCES).splitlines()
    for _ in range(rng.choice([1, 1, 2, 2, 3, 4])):
        rng.choice(_CHANGES)(lines, rng)
    return "\n".join(lines)


def _a_rule(lines, rng, marks=("=",)):
    return rng.choice([k for k, line in enumerate(lines) if any(x in line for x in marks)] or [-1])


def _variables(line, before=None):
    return ["n", "m", *["t"] * line.startswith(" "), *re.findall(r"; (\w) (?=\S+ ;|\S+$)", line[:before])]


def _number(rng):
    return rng.choice([1, -1]) * (
        rng.choice(HUGE) if rng.random() < 0.15 else rng.choice([1, 1, 1, 2, 3, 70])
    )


def _sum(rng, variables):
    terms = [f"{_number(rng)}*{x}" for x in rng.sample(variables, rng.randrange(3))]
    return "+".join([*terms, str(rng.choice([0, _number(rng)]))])


def _miswrite(lines, rng):
    """Changes one index or one bound."""
    k = _a_rule(lines, rng, ("=", "repeat", "root "))
    line = lines[k]
    if not (found := list(_EXPRESSION.finditer(line))):
        return
    match = rng.choice(found)
    old, axis = match[0], line.rfind(" ;", 0, match.start())
    variables = _variables(line, axis if axis > 0 else None)
    options = [f"{old}+{_number(rng)}", f"{old}+{_number(rng)}*{rng.choice(variables)}", _sum(rng, variables)]
    options += [f"v({old})"] * (lines[2].startswith("vector v") and not line.startswith("root "))
    options += [f"{old},{_sum(rng, variables)}"] * 3 * (axis > 0 or line.startswith("repeat"))
    lines[k] = line[: match.start()] + rng.choice(options) + line[match.end() :]


def _restore(lines, rng):
    """Stores one grid reversed, spread out, shifted, shorter or transposed."""
    grid, shape = rng.choice(re.findall(r"(\w+)\[([^]]+)]", lines[0] + lines[1]))
    extents = shape.split(",")
    k = rng.randrange(len(extents))
    forms = [(f"{extents[k]}-1-({{}})", "{}"), ("2*({})+1", "2*({})"), ("{}+2", "{}+3"), ("{}", "{}-1"), None]
    chosen = rng.choice(forms)

    def moved(match, is_shape):
        index = match[1].split(",")
        if chosen:
            index[k] = chosen[is_shape].format(index[k])
        return f"{grid}[{','.join(index if chosen else index[::-1])}]"

    for number, line in enumerate(lines):
        lines[number] = re.sub(rf"\b{grid}\[([^]]+)]", lambda x, first=number < 2: moved(x, first), line)


def _renumber(lines, rng):
    """Counts one axis from another number, or backwards."""
    k = _a_rule(lines, rng, (";",))
    parts = lines[k].split(" ; ")
    if len(parts) < 2:
        return
    name, limits = parts[place := rng.randrange(1, len(parts))].split()
    shift, sign = rng.choice([_number(rng), rng.choice(["n", "m", "-n"])]), rng.choice([1, 1, -1])
    parts = [re.sub(rf"\b{name}\b", f"({sign}*({name}-({shift})))", x) for x in parts]
    sides = [[f"{sign}*({x})+{shift}+{int(sign < 0)}" for x in side.split(",")] for side in limits.split(":")]
    parts[place] = f"{name} {':'.join(map(','.join, sides[::sign]))}"
    lines[k] = " ; ".join(parts)


def _add_clause(lines, rng):
    """Its axis is often empty, and then its indices may be anything."""
    k = _a_rule(lines, rng)
    rule, *axes = lines[k].split(" ; ")
    if "leaf" in rule or "; z " in lines[k]:
        return
    variables, operands = _variables(lines[k]), []
    grids = [(line, *x) for line in (0, 1) for x in re.findall(r"(\w+)\[([^]]+)]", lines[line])]
    for is_label, grid, shape in rng.sample(grids, 2):
        index = [rng.choice(["0", "z", _sum(rng, [*variables, "z"])]) for _ in shape.split(",")]
        operands.append("~" * (is_label and rng.random() < 0.3) + f"{grid}[{','.join(index)}]")
    limits = rng.choice(["0:0", "0:1", "n:1", "1:-m", f"{_sum(rng, variables)}:{_sum(rng, variables)}"])
    lines[k] = " ; ".join([f"{rule} | {' '.join(operands)}", *axes, f"z {limits}"])


def _rearrange(lines, rng):
    """Drops a rule, states it twice, or swaps it with the next."""
    k, action = _a_rule(lines, rng), rng.randrange(3)
    if action == 0 and "=" in lines[k + 1] and lines[k].startswith(" ") == lines[k + 1].startswith(" "):
        lines[k : k + 2] = lines[k + 1], lines[k]
    elif sum("=" in line for line in lines) > 1:
        lines[k : k + 1] = [lines[k]] * 2 * (action == 1)


def _change_vector(lines, rng):
    if lines[k := _a_rule(lines, rng, ("vector",))].startswith("vector"):
        words = lines[k].split()
        words[rng.randrange(2, len(words))] = str(_number(rng))
        lines[k] = " ".join(words)


_CHANGES = [*[_miswrite] * 4, *[_restore, _renumber, _add_clause] * 2, _rearrange, _change_vector]
