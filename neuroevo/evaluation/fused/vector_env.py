"""The fused dynamics as a Gymnasium vector env, for libraries that bring their own policy."""

import copy
import operator
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NoReturn, Self

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from torch import Tensor

from neuroevo.errors import UserError
from neuroevo.evaluation.fused.backend import fused_dynamics
from neuroevo.evaluation.fused.dynamics import Dynamics
from neuroevo.evaluation.fused.restarts import DeviceRestarts, HostRestarts
from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.evaluation.memory import require_memory, world_bytes
from neuroevo.evaluation.selection import named_device, require_honored
from neuroevo.evaluation.simulator import Unsupported
from neuroevo.kernels import cpu
from neuroevo.kernels.status import Command
from neuroevo.settings.groups import VectorEnvSettings
from neuroevo.system.console import warn
from neuroevo.system.resources import usable_cores
from neuroevo.tasks.catalog import name_of, open_task
from neuroevo.tasks.makers import EnvFactory
from neuroevo.tasks.task import Task

Infos = dict[str, Any]
Seeds = int | Sequence[int | None] | None
HOST_BYTES_PER_ENV = 2000  # mostly its random generator
NO_TIME_LIMIT = -1  # as max_episode_steps, in Gymnasium too
GYMNASIUM_ARGUMENTS = ("render_mode", "vectorization_mode", "vector_kwargs", "wrappers")
FALLBACK = "gymnasium.make_vec runs any Gymnasium env"


class FusedVectorEnv(gym.vector.VectorEnv):
    """Steps every env in one launch. `make_vec` makes one."""

    def __init__(
        self,
        worlds: FusedWorlds,
        num_envs: int,
        autoreset_mode: AutoresetMode,
        gives_numpy: bool,
        threads: int,
    ) -> None:
        task = worlds.task
        self.num_envs = num_envs
        self.device = worlds.device
        self.autoreset_mode = autoreset_mode
        self.metadata = {"autoreset_mode": autoreset_mode, "render_modes": []}
        spec = getattr(task.env, "spec", None)
        self.spec = spec and replace(spec, max_episode_steps=task.info.max_episode_steps)
        self.single_observation_space = task.env.observation_space
        self.single_action_space = task.env.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

        self._task = task
        self._task_users = weakref.WeakSet([self])  # this env and its copies, while they are open
        self._gives_numpy = gives_numpy
        self._threads = threads
        self._restarts: HostRestarts | DeviceRestarts = HostRestarts(num_envs)
        if worlds.dynamics.start_ranges:
            self._restarts = DeviceRestarts(worlds, num_envs)
        self._worlds = self._sized(worlds)
        self._steps = torch.zeros(self.num_envs, dtype=torch.int64, device=self.device)
        self._ended = torch.zeros_like(self._steps, dtype=torch.bool)  # and not yet reset
        self._started = False
        self._warned_of_failure = False

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Infos]:
        """Env i takes `seed` + i. options["reset_mask"] resets only the envs that it marks."""
        self._require_open()
        mask = self._reset_mask(options or {})
        seeds = self._seeds(seed)
        self._worlds.commands.fill_(Command.SKIP)
        self._restart(mask, seeds)
        self._launch()
        self._started = True
        return self._observations(), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Infos]:
        self._require_open()
        if not self._started:
            raise gym.error.ResetNeeded("call reset before step")
        if self.autoreset_mode == AutoresetMode.DISABLED and self._ended.any():
            first = int(self._ended.nonzero()[0])
            raise gym.error.ResetNeeded(
                f"env {first} has ended; reset it with options={{'reset_mask': mask}}"
            )
        worlds = self._worlds
        worlds.set_actions(self._checked_actions(actions))
        worlds.commands.fill_(Command.STEP)
        self._steps += 1
        if self.autoreset_mode == AutoresetMode.NEXT_STEP:
            self._restart(self._ended)
        self._launch()

        rewards = worlds.latest.rewards.clone()
        terminated = worlds.latest.terminated.clone()
        truncated = self._steps >= (self._task.info.max_episode_steps or 2**62)
        infos = self._measures(worlds.commands == Command.STEP)
        if not torch.isfinite(rewards.sum() + worlds.latest.observations.sum()):
            self._end_broken_envs(rewards, truncated, infos)
        self._ended = terminated | truncated
        if self.autoreset_mode == AutoresetMode.SAME_STEP and self._ended.any():
            infos = self._restart_at_once(infos)

        rewards = rewards.double() if self._gives_numpy else rewards
        results = map(self._given, (rewards, terminated, truncated))
        return self._observations(), *results, infos  # type: ignore[return-value]

    def close_extras(self, **kwargs: Any) -> None:
        self._task_users.discard(self)
        if not self._task_users:
            self._task.close()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Makes an independent env in the same state. Only the task and its code are shared."""
        self._require_open()
        original = self._worlds
        # A launch is bound to its tensors' addresses, so the copy needs a launch of its own.
        worlds = self._sized(copy.copy(original))
        worlds.states.copy_(original.states)
        worlds.latest.observations.copy_(original.latest.observations)

        duplicate = object.__new__(type(self))
        memo[id(self)] = duplicate
        memo[id(original)] = worlds
        for shared in (self._task, self._task_users, original.dynamics):
            memo[id(shared)] = shared
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        self._task_users.add(duplicate)
        return duplicate

    def __getstate__(self) -> NoReturn:
        raise UserError(
            "a fused vector env cannot be pickled; call make_vec in the process that steps it, "
            "or copy it with copy.deepcopy"
        )

    def _sized(self, worlds: FusedWorlds) -> FusedWorlds:
        with cpu.using_threads(self._threads):
            worlds.resize(self.num_envs)
        return worlds

    def _require_open(self) -> None:
        if self.closed:
            raise UserError("this vector env is closed")

    def _launch(self) -> None:
        with cpu.using_threads(self._threads):
            self._worlds.launch()

    def _given(self, tensor: Tensor) -> Any:
        return tensor.numpy() if self._gives_numpy else tensor

    def _observations(self) -> Any:
        observations = self._worlds.latest.observations
        if self._gives_numpy:
            return observations.numpy().astype(self.single_observation_space.dtype)
        return observations.clone()

    def _measures(self, stepped: Tensor) -> Infos:
        """In Gymnasium's form, where "_name" marks the envs that have a value."""
        infos = {}
        for name, values in self._worlds.latest.measures.items():
            infos[name] = self._given(values.clone())
            infos[f"_{name}"] = self._given(stepped.clone())
        return infos

    def _restart(self, mask: Tensor, seeds: Sequence[int | None] | None = None) -> None:
        """Has the next launch give these envs' first observations, and not step them."""
        self._restarts.restart(self._worlds, mask, seeds)
        self._steps.masked_fill_(mask, 0)
        self._ended = self._ended & ~mask

    def _restart_at_once(self, infos: Infos) -> Infos:
        """What an ended env gave moves to "final_obs" and "final_info"."""
        mask = self._given(self._ended)
        finals = self._observations()
        if self._gives_numpy:  # Gymnasium has None for the envs that go on
            rows = finals
            finals = np.full(self.num_envs, None, object)
            for env in np.flatnonzero(mask):
                finals[env] = rows[env]
        self._worlds.commands.fill_(Command.SKIP)
        self._restart(self._ended)
        self._launch()

        going = {}
        final = {}
        for name, values in infos.items():
            is_mask = name.startswith("_") and name[1:] in infos
            going[name] = values & ~mask if is_mask else values
            final[name] = values & mask if is_mask else values
        ends = {"final_obs": finals, "_final_obs": mask, "final_info": final, "_final_info": mask}
        return going | ends

    def _end_broken_envs(self, rewards: Tensor, truncated: Tensor, infos: Infos) -> None:
        """A NaN would spread through a learner, so such an env is truncated, with zeros for it."""
        observations = self._worlds.latest.observations
        broken = ~(rewards.isfinite() & observations.isfinite().all(1))
        rewards[broken] = 0
        observations[broken] = 0
        truncated |= broken
        infos["failed"] = self._given(broken)
        infos["_failed"] = self._given(broken)
        if broken.any() and not self._warned_of_failure:
            self._warned_of_failure = True
            warn(
                f"the simulation of {int(broken.sum())} of the envs broke down, as it does for an "
                "action that is NaN. Such an env is truncated, and marked in infos['failed']"
            )

    def _checked_actions(self, actions: Any) -> Tensor:
        if not isinstance(actions, Tensor):
            try:
                actions = torch.from_numpy(np.array(actions, np.float32))
            except (TypeError, ValueError) as error:
                raise UserError(f"actions must be an array of numbers: {error}") from None
        if actions.shape != self.action_space.shape:
            raise UserError(
                f"actions must be {list(self.action_space.shape or ())}, not {list(actions.shape)}"
            )
        space = self.single_action_space
        if isinstance(space, gym.spaces.Discrete):
            first, last = int(space.start), int(space.start + space.n - 1)
            valid = (actions >= first) & (actions <= last) & (actions % 1 == 0)
            if not valid.all():
                raise UserError(f"each action must be a whole number from {first} to {last}")
        return actions.detach()

    def _reset_mask(self, options: Mapping[str, Any]) -> Tensor:
        others = options.keys() - {"reset_mask"}
        if others:
            raise UserError(f"the fused dynamics do not honor the reset option {min(others)}")
        if "reset_mask" not in options:
            return torch.ones_like(self._ended)
        mask = torch.as_tensor(options["reset_mask"])
        if mask.shape != (self.num_envs,) or mask.dtype != torch.bool:
            raise UserError(f"reset_mask must be {self.num_envs} booleans, one per env")
        if not self._started and not mask.all():
            raise gym.error.ResetNeeded("the first reset must be of every env")
        return mask.to(self.device).contiguous()

    def _seeds(self, seed: Seeds) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        given: Any = seed
        try:
            if np.ndim(given) == 0:
                given = range(given, given + self.num_envs)
            seeds = [None if each is None else operator.index(each) for each in given]
        except TypeError:
            seeds = []
        if len(seeds) != self.num_envs or any(each and each < 0 for each in seeds):
            raise UserError(
                f"seed must be a whole number from 0, or a list of {self.num_envs} of them, "
                f"not {seed!r:.60}"
            )
        return seeds


def _dynamics_of(task: Task) -> Dynamics:
    try:
        if "fused" not in task.simulators:
            raise Unsupported(
                "it is not a MujocoTask or a NumpyTask, nor one of Gymnasium's classic control or "
                "MuJoCo tasks given by its name"
            )
        require_honored("fused", task)
        return fused_dynamics(task)
    except Unsupported as lack:
        raise UserError(f"{task.info.env} cannot be fused: {lack}; {FALLBACK}") from None


def _env_arguments(env_args: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Joins the env's arguments, leaving out those of gymnasium.make_vec that ask for nothing."""
    if not isinstance(env_args, Mapping):
        raise UserError(f"env_args must be a dict, not {env_args!r:.60}")
    arguments = {**env_args, **keywords}
    for name in GYMNASIUM_ARGUMENTS:
        if value := arguments.pop(name, None):
            raise UserError(f"the fused vector env does not honor {name}={value!r:.60}; {FALLBACK}")
    return arguments


def _require_memory(task: Task, device: torch.device, count: int) -> None:
    on_host = count * HOST_BYTES_PER_ENV
    on_device = count * world_bytes(task, "fused")
    work = f"{count:,} envs"
    if device.type == "cpu":
        on_host += on_device
    else:
        require_memory(on_device, device, work, "lower num_envs")
    require_memory(on_host, torch.device("cpu"), work, "lower num_envs")


def make_vec(
    env: str | EnvFactory,
    num_envs: int = 1,
    *,
    device: torch.device | str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    env_args: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    threads: int = 0,
    **more_env_args: Any,
) -> FusedVectorEnv:
    """A gymnasium.vector.VectorEnv of `num_envs` copies of a task, on the fused dynamics.

    It takes and gives NumPy arrays, or torch tensors on `device` if one is named. The env's
    arguments go in `env_args`, or as further keywords. `threads` of 0 takes every core, and
    `max_episode_steps` of -1 never truncates.
    """
    modes = [mode.value for mode in AutoresetMode]
    if getattr(autoreset_mode, "value", autoreset_mode) not in modes:
        raise UserError(f"autoreset_mode {autoreset_mode!r} must be one of {', '.join(modes)}")
    is_endless = max_episode_steps == NO_TIME_LIMIT
    settings = VectorEnvSettings(
        env=name_of(env),
        num_envs=num_envs,
        env_args=_env_arguments({} if env_args is None else env_args, more_env_args),
        max_episode_steps=None if is_endless else max_episode_steps,
        device=str(device or "cpu"),
        threads=threads,
    )
    chosen_device = named_device(settings.device)
    factory = None if isinstance(env, str) else env
    task = open_task(settings.env, settings.env_args, settings.max_episode_steps, factory)
    if is_endless:
        task = replace(task, info=replace(task.info, max_episode_steps=None))
    with ExitStack() as on_failure:
        on_failure.callback(task.close)
        _require_memory(task, chosen_device, settings.num_envs)
        worlds = FusedWorlds(task, _dynamics_of(task), chosen_device, measured=True)
        on_failure.pop_all()
    return FusedVectorEnv(
        worlds,
        settings.num_envs,
        AutoresetMode(autoreset_mode),
        gives_numpy=device is None,
        threads=settings.threads or usable_cores(),
    )
