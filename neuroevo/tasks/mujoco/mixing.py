"""Tries a user's MujocoTask, to find hooks in which one world's result depends on other worlds.

A kernel and MJX show a hook one world, and the other engines show it all. So a hook that mixes
worlds would be a different task on each.
"""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.generators import keeping_host_generators
from neuroevo.tasks.mujoco.arrays import NUMPY
from neuroevo.tasks.mujoco.hooks import Hooks
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask
from neuroevo.tasks.mujoco.side_effects import WORLDS, sample_step
from neuroevo.tasks.mujoco.taint import is_tainted, mark_rows

Convert = Callable[[np.ndarray], Any]
_Call = tuple[str, Any]  # a hook's name, and its result or the exception that it raised
_FAR = 200  # beyond the thresholds that a hook is likely to have


def _mixes_worlds(hook: str, evidence: str) -> UserError:
    return UserError(
        f"the task's {hook} mixes worlds: {evidence}. Each array has the worlds along axis 0, so "
        "give a sum, mean or norm its axis, as in xp.sum(x, axis=1), and write x[:, 0] for x[0, 0]"
    )


def _arrays_in(result: Any) -> list[Any]:
    if isinstance(result, Mapping):
        result = tuple(result.values())
    if isinstance(result, tuple):
        return [array for part in result for array in _arrays_in(part)]
    return [] if result is None else [result]


def _paired_arrays(one: list[_Call], other: list[_Call]) -> Iterator[tuple[str, Any, Any]]:
    """Yields a hook's name with each array that it gave in two runs, while these go alike."""
    for (hook, result), (twin_hook, twin) in zip(one, other, strict=False):
        arrays, twins = _arrays_in(result), _arrays_in(twin)
        has_failed = isinstance(result, Exception) or isinstance(twin, Exception)
        if has_failed or hook != twin_hook or len(arrays) != len(twins):
            return
        for pair in zip(arrays, twins, strict=True):
            yield hook, *pair


class _Trial:
    """One step of a few worlds, which can be run on some of them, or on their taints."""

    def __init__(self, task: MujocoTask) -> None:
        self.hooks = Hooks(task, measured=True)
        self.arrays, self.action = sample_step(self.hooks, 0)
        self.keys, self.memories = self.hooks.keys_and_memories(range(WORLDS))
        self.together = self._run(np.copy)

    def _run(self, convert: Convert, fallback: Mapping[str, Any] | None = None) -> list[_Call]:
        """Lists the hooks' calls in the order in which they end. `convert` makes each input.

        A hook that raises ends the step, unless `fallback` has a result for it.
        """
        calls: list[_Call] = []

        def record(name: str, hook: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
            try:
                result = hook(*arguments, **options)
            except Exception as error:
                if fallback is None:
                    calls.append((name, error))
                    raise
                result = fallback[name]
            calls.append((name, result))
            return result

        hooks = copy.copy(self.hooks)
        hooks.task = task = copy.copy(hooks.task)
        for name in task._batched_hooks:
            setattr(task, name, functools.partial(record, name, getattr(task, name)))
        all_fields = {name: convert(values) for name, values in vars(self.arrays).items()}
        arrays = SimpleNamespace(**{name: all_fields[name] for name in hooks.fields})
        action = convert(self.action)
        with contextlib.suppress(Exception):  # the engine will report a fault of another kind
            task_state = hooks.begin(NUMPY, arrays, convert(self.keys), convert(self.memories))
            task_state = task_state._replace(steps=convert(np.arange(WORLDS, dtype=float)))
            hooks.drive(NUMPY, all_fields["qpos"], all_fields["qvel"], task_state, action)
            hooks.transition(NUMPY, arrays, task_state, action)
        return calls

    def _run_alone(self, world: int, convert: Convert = np.copy) -> list[_Call]:
        return self._run(lambda values: convert(values)[[world]])

    def _run_tainted(self, worlds: list[int]) -> list[_Call]:
        return self._run(lambda values: mark_rows(values, worlds), fallback=dict(self.together))

    def check_shapes(self) -> None:
        """Refuses a hook that fails on a batch, or whose result would broadcast across it."""
        works_alone = not any(isinstance(result, Exception) for _, result in self._run_alone(0))
        for hook, result in self.together:
            if isinstance(result, Exception) and works_alone:
                raise _mixes_worlds(hook, f"it takes one world, and fails on {WORLDS} ({result})")
            axes = max(map(np.ndim, _arrays_in(result)), default=0)
            if hook in ("reward", "healthy") and axes > 1:
                raise _mixes_worlds(hook, f"it gives an array with {axes} axes, not [worlds]")

    def check_dependence(self) -> None:
        """Follows each world's inputs through the hooks, even past thresholds that are not met."""
        untainted = self._run_tainted([])
        for world in range(WORLDS):
            others = [each for each in range(WORLDS) if each != world]
            for hook, array, control in _paired_arrays(self._run_tainted(others), untainted):
                if np.shape(array) != np.shape(control):
                    continue
                depends = is_tainted(array) & ~is_tainted(control)
                if np.any(depends[world] if depends.shape[:1] == (WORLDS,) else depends):
                    raise _mixes_worlds(hook, "one world's result depends on the others")

    def check_values(self, offsets: np.ndarray) -> None:
        """Compares each world's results in the batch with those that it gets alone.

        Each world's inputs get its offset added, which reaches branches that a start does not.
        """

        def shift(values: np.ndarray) -> np.ndarray:
            return (values.T + offsets.astype(values.dtype)).T.copy()

        together = self._run(shift)
        for world in range(WORLDS):
            for hook, array, alone in _paired_arrays(together, self._run_alone(world, shift)):
                in_batch = array[world : world + 1] if np.shape(array)[:1] == (WORLDS,) else array
                is_constant = np.array_equal(array, alone)
                if not is_constant and not _are_close(in_batch, alone):
                    raise _mixes_worlds(hook, "a world's result changes when others are beside it")


def _are_close(one: Any, other: Any) -> bool:
    """Allows for sums in float32, which a batch may round differently."""
    return np.shape(one) == np.shape(other) and np.allclose(one, other, 1e-4, 1e-5, equal_nan=True)


def require_independent_worlds(task: MujocoTask, is_pure: bool) -> None:
    """Refuses a task whose hooks mix worlds. `is_pure` says that equal calls give equal results."""
    with keeping_host_generators(), np.errstate(all="ignore"):
        trial = _Trial(task)
        trial.check_shapes()
        trial.check_dependence()
        if is_pure:
            for spread in (0, _FAR, -_FAR):
                trial.check_values(np.linspace(-spread, spread, WORLDS))
