"""Sequences simulated with plain loops, which share no code with the library."""

import itertools

import numpy as np

STICKY = np.array([[0.95, 0.05], [0.1, 0.9]])
ALTERNATE = np.array([[0.0, 1.0], [1.0, 0.0]])


def markov_states(rng, frames, transition=STICKY):
    states, thresholds = [0], np.cumsum(transition, axis=1)
    for draw in rng.random(frames - 1):
        states.append(int(np.searchsorted(thresholds[states[-1]], draw)))
    return np.array(states)


def alternating_states(frames, length_of):
    states = []
    for state in itertools.cycle([0, 1]):
        states += [state] * int(length_of(state))
        if len(states) >= frames:
            break
    return np.array(states[:frames])


def two_levels(frames=300, seed=0, gap=4.0):
    rng = np.random.default_rng(seed)
    states = markov_states(rng, frames)
    return rng.normal(gap * states), states


def accuracy(found, states):
    """Of two states, under the better of their two namings."""
    return max(np.mean(found == states), np.mean(found != states))


def sequences(count=7, frames=60, seed=0, draw=lambda rng, states: rng.normal(3.0 * states)):
    """Sequences of different lengths, and their states."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(frames // 2, frames * 3 // 2, count)
    states = [alternating_states(size, lambda state: 3 + rng.poisson(4 + 4 * state)) for size in sizes]
    return [draw(rng, each) for each in states], states
