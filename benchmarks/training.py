"""Losses and gradients through the torch and JAX bridges, in float32."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import torch
import torch_struct
import torchcrf
from dynamax.hidden_markov_model import inference as dynamax

import hyperdp as hd
from benchmarks.agreement import Answer
from benchmarks.timing import Row, compare
from benchmarks.trees import race
from hyperdp.torch import CRF


def crf(B: int = 32, T: int = 100, N: int = 20) -> Iterator[Row]:
    ours, theirs = CRF(N, batch_first=True), torchcrf.CRF(N, batch_first=True)
    ours.load_state_dict(theirs.state_dict())
    emissions, tags = torch.randn(B, T, N, requires_grad=True), torch.randint(N, (B, T))
    mask = torch.ones(B, T, dtype=torch.bool)

    def step(layer: torch.nn.Module) -> Answer:
        loss = -layer(emissions, tags, mask)
        return loss.detach(), *torch.autograd.grad(loss, [emissions, *layer.parameters()])

    @torch.no_grad()
    def decode(layer: torch.nn.Module) -> Answer:
        return (layer.decode(emissions, mask),)

    for query, call in ("loss and backward", step), ("decode", decode):
        calls = partial(call, ours), partial(call, theirs)
        yield race(f"CRF, {B} × {T} × {N}", query, *calls, 20, "pytorch-crf")


def semi_crf(B: int, T: int = 100, N: int = 17, D: int = 6) -> Iterator[Row]:
    """The peer's table of edges is built beforehand, and its marginals are a plain gradient.

    It needs gigabytes for the whole batch, so it runs on the first sequence, and its time is multiplied by B.
    """
    emission, transition, duration = torch.randn(B, T, N), torch.randn(N, N), torch.randn(N, D)
    # The peer sums over a state before the first segment.
    initial = transition.logsumexp(dim=0)
    edges = torch.full((1, T, D + 1, N, N), -1e5)  # sequence, start, length, to, from
    for d in range(1, D + 1):
        segments = emission[:1].unfold(1, d, 1).sum(dim=-1) + duration[:, d - 1]
        edges[:, : T - d + 1, d] = segments[..., None] + transition.T
    edges.requires_grad_()

    def ours(sequences: int) -> Answer:
        found = hd.semi_markov(emission[:sequences], transition, duration, initial, space="log").marginals()
        return found.duration, found.transition + found.initial * (transition - initial).exp()

    def peer() -> Answer:
        (found,) = torch.autograd.grad(torch_struct.SemiMarkov().sum(edges).sum(), edges)
        return found.sum(dim=(0, 1, 4))[1:].T, found.sum(dim=(0, 1, 2)).T

    torch.testing.assert_close(ours(1), peer(), rtol=1e-3, atol=1e-4)
    work, name = f"Semi-CRF, {B} × {T} × {N}, D = {D}", f"torch-struct, one sequence × {B}"
    row = compare(work, "marginals", partial(ours, B), {name: peer}, 10)
    yield row._replace(theirs=B * row.theirs)

    def loop() -> Answer:
        """The recurrence in torch, a frame at a time: far less arithmetic than torch-struct's scan."""
        scores, moves, lasts = tables = [
            x.detach().requires_grad_() for x in (emission, transition, duration)
        ]
        entering, running = initial.expand(B, N), torch.full((B, N, D), -1e5)
        for frame in scores.unbind(dim=1):
            running = torch.cat([entering[..., None], running[..., :-1]], dim=2) + frame[..., None]
            ending = (running + lasts).logsumexp(dim=2)
            entering = (ending[..., None] + moves).logsumexp(dim=1)
        return torch.autograd.grad(ending.logsumexp(dim=1).sum(), tables)[2:]

    yield race(work, "marginals", lambda: ours(B)[:1], loop, 10, "a plain torch loop")


def jitted(B: int, T: int, N: int) -> Row:
    def ours(emission: jax.Array, transition: jax.Array, initial: jax.Array) -> jax.Array:
        return hd.chain(emission, transition, initial, space="log").log_partition().sum()

    def peer(emission: jax.Array, transition: jax.Array, initial: jax.Array) -> jax.Array:
        filtered = jax.vmap(partial(dynamax.hmm_filter, jax.numpy.exp(initial), jax.numpy.exp(transition)))
        return filtered(emission).marginal_loglik.sum()

    emission, transition, initial = torch.randn(B, T, N), torch.randn(N, N), torch.randn(N)
    tables = [jax.device_put(x.log_softmax(dim=-1).numpy()) for x in (emission, transition, initial)]

    def step(likelihood: Callable[..., jax.Array]) -> Callable[[], Answer]:
        compiled = jax.jit(jax.value_and_grad(likelihood, argnums=(0, 1, 2)))
        return lambda: jax.tree.leaves(jax.block_until_ready(compiled(*tables)))

    work = f"Chain under jax.jit, {B} × {T} × {N}"
    return race(work, "log Z and gradient", step(ours), step(peer), None, "dynamax")


def table() -> Iterator[Row]:
    torch.manual_seed(0)
    yield from crf()
    yield from semi_crf(32)
    yield jitted(32, 100, 20)
    yield jitted(1, 10_000, 64)
