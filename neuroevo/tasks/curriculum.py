"""A curriculum makes training episodes harder as the policy gets better.

An episode's difficulty travels in its seed, above the 32 bits that any other seed uses. So every
simulator has it, and validation and test episodes are always the task's own.
"""

LEVELS = 10
STEPS_TO_THE_TOP = 3_000_000  # env steps of a policy that keeps up
# Shares of the horizon that training episodes last. Between these, the difficulty stays.
MASTERED = 0.8
TOO_HARD = 0.5
_SHIFT = 32


def seed_offset(difficulty: float | None) -> int:
    """Returns what to add to a seed for a difficulty from 0 to 1, which is rounded down."""
    return 0 if difficulty is None else (1 + int(difficulty * LEVELS)) << _SHIFT


def difficulty_of(seed: int) -> float | None:
    """Returns None for an episode that is not for training."""
    level = (seed >> _SHIFT) - 1
    return level / LEVELS if 0 <= level <= LEVELS else None


def next_difficulty(difficulty: float, lasted: float, env_steps: int) -> float:
    """Follows a generation of `env_steps`, whose episodes `lasted` this share of the horizon."""
    direction = (lasted >= MASTERED) - (lasted < TOO_HARD)
    return min(max(difficulty + direction * env_steps / STEPS_TO_THE_TOP, 0.0), 1.0)
