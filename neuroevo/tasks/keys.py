"""The hash behind the random numbers of a task's step, as cuda/rollout/task.h has it."""

from collections.abc import Callable
from typing import Any

from neuroevo.errors import UserError

MOST_DRAWS = 2**16  # by one hook in one step


def episode_key(seed: int) -> int:
    """Returns a whole number below 2^24, which float32 can hold. Neighboring seeds are spread."""
    return (int(seed) + 1) * 0x9E3779B97F4A7C15 % 2**64 >> 40


def low_word(x: Any) -> Any:
    return x & 0xFFFFFFFF


def scrambled(x: Any, wrapped: Callable[[Any], Any] = low_word) -> Any:
    """Hashes words of 32 bits. `wrapped` reduces them modulo 2^32."""
    x = wrapped(x)
    x = wrapped((x ^ (x >> 16)) * 0x21F0AAAD)
    x = wrapped((x ^ (x >> 15)) * 0x735A2D97)
    return x ^ (x >> 15)


def as_share(word: Any) -> Any:
    """Turns a random word into a number strictly inside (0, 1)."""
    return ((word >> 9) + 0.5) / 2**23


def draw_indices(stream: int, drawn: int, count: int) -> range:
    """Numbers a hook's next draws, after it has `drawn` so many in this step."""
    if drawn + count > MOST_DRAWS:
        raise UserError(f"a task's hook can draw at most {MOST_DRAWS:,} numbers in a step")
    first = stream * MOST_DRAWS + drawn
    return range(first, first + count)
