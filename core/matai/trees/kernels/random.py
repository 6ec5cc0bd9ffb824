"""The SplitMix64 random generator (Steele, Lea and Flood, 2014), on wrapping signed integers."""

from matai.base.arrays import Longs
from matai.jit import inlined, wrapping_multiply

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15 - (1 << 64)
_FIRST_MULTIPLIER = 0xBF58476D1CE4E5B9 - (1 << 64)
_SECOND_MULTIPLIER = 0x94D049BB133111EB - (1 << 64)


@inlined
def _xorshift(word: int, shift: int) -> int:
    return word ^ ((word >> shift) & ((1 << (64 - shift)) - 1))


@inlined
def compute_uniform(counter: int) -> float:
    """Return the float that `draw_uniform` returns when it advances its state to `counter`."""
    word = wrapping_multiply(
        _xorshift(wrapping_multiply(counter, _GOLDEN_GAMMA), 30), _FIRST_MULTIPLIER
    )
    word = _xorshift(wrapping_multiply(_xorshift(word, 27), _SECOND_MULTIPLIER), 31)
    return (word & ((1 << 53) - 1)) / (1 << 53)


@inlined
def draw_uniform(state: Longs) -> float:
    """Return a uniform random float in [0, 1), and advance the generator `state`.

    `state` is an int64 array of one element, initialized by `seed_random`.
    """
    state[0] += 1
    return compute_uniform(state[0])


@inlined
def draw_integer(state: Longs, bound: int) -> int:
    """Return a uniform random integer in [0, `bound`), and advance the generator `state`."""
    return int(draw_uniform(state) * bound)


@inlined
def seed_random(state: Longs, seed: int) -> None:
    """Initialize the random generator `state`, an int64 array of one element, from `seed`.

    Each 31-bit seed selects a disjoint range of the generator's sequence.
    """
    state[0] = seed << 32
