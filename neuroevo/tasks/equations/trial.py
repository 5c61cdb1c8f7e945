"""Tries a NumpyTask in float64: for side effects, and for steps to check a kernel against."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.generators import keeping_host_generators
from neuroevo.tasks.contents import changed, contents, generator_states
from neuroevo.tasks.equations.hooks import Hooks, Transition, World
from neuroevo.tasks.equations.variables import variables_of

STEPS = 12  # in which to look for side effects
_HOLDS = (1, 30, 5)  # mean steps for which an episode keeps a random action
_EARLY_STEPS = 10
_RUNAWAY = 1e4  # times its size in the early steps, at which a plant is started again


class Visit(NamedTuple):
    world: World
    action: Any
    after: Transition
    observation: np.ndarray  # after the step


def _random_action(space: gym.spaces.Space[Any], generator: np.random.Generator) -> Any:
    if isinstance(space, gym.spaces.Discrete):
        return np.int64(space.start + generator.integers(space.n))
    assert isinstance(space, gym.spaces.Box)
    low, high = space.low.astype(float), space.high.astype(float)
    around_zero = np.clip(0.0, low, high) + generator.uniform(-1, 1, space.shape)
    with_bounds = low + (high - low) * generator.random(space.shape)
    action = np.where(high - low < 1e15, with_bounds, around_zero).clip(low, high)
    return action.astype(np.float32).astype(float)[()]


def visit(hooks: Hooks, steps: int, longest: int, seed: int = 0) -> Iterator[Visit]:
    """Takes steps under random actions, in episodes of at most `longest` steps."""
    generator = np.random.default_rng(seed)
    while steps:
        world = hooks.start(seed)
        hold = _HOLDS[seed % len(_HOLDS)]
        seed += 1
        early_size = 1.0
        for step in range(min(steps, longest)):
            if not step or generator.random() < 1 / hold:
                action = _random_action(hooks.task.action_space, generator)
            after = hooks.step(world, action)
            yield Visit(world, action, after, hooks.observe(after.world))
            steps -= 1
            world = after.world
            size = abs(hooks.row(world)[:-2]).max()
            early_size = max(early_size, size) if step < _EARLY_STEPS else early_size
            if after.terminated or not size < _RUNAWAY * early_size:
                break


def refuse_side_effects(hooks: Hooks) -> None:
    """A kernel traces each method once, and one task object serves all episodes."""

    def snapshot() -> tuple[dict[str, Any], str]:
        values = {each.name: each.value for each in variables_of(hooks.task) if each.name}
        data = {name: each for name, each in values.items() if not isinstance(each, ModuleType)}
        return contents(data), generator_states(values.values())

    def results() -> Any:
        return [
            contents([each.after, each.observation]) for each in visit(hooks, STEPS, STEPS // 2)
        ]

    with keeping_host_generators(), np.errstate(all="ignore"):
        next(visit(hooks, 1, 1))  # a method may fill a cache on its first call
        before, generators_before = snapshot()
        first = results()
        after, generators_after = snapshot()
        is_repeatable = results() == first
    if generators_after != generators_before:
        raise UserError(
            "the task draws from np.random or a generator of its own, so its episodes would not "
            "repeat; draw from the argument `random`"
        )
    for name in changed(before, after):
        raise UserError(
            f"the task changes {name}, which all episodes share; keep what changes in the state, "
            "by returning it from start and next_state"
        )
    if not is_repeatable:
        raise UserError(
            "the task gives other results from the same seed and actions; keep what changes in "
            "the state, and draw from the argument `random`"
        )
