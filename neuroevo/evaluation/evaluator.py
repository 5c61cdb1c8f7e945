"""The Evaluator: the trainer's simulators, for a search that the user runs."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.making import make_controller, starting_policy
from neuroevo.controllers.policy_file import settings_of
from neuroevo.errors import UserError
from neuroevo.evaluation.memory import require_memory_for_batch
from neuroevo.evaluation.results import Evaluation
from neuroevo.evaluation.selection import OPEN_ENDED_GENERATIONS, open_simulator
from neuroevo.evaluation.simulator import Simulator, SimulatorRequest
from neuroevo.kernels import cpu
from neuroevo.kernels.launch import torch_threads
from neuroevo.kernels.random import Key
from neuroevo.settings.resolve import evaluator_config
from neuroevo.system import user_code
from neuroevo.system.console import quietly
from neuroevo.system.resources import usable_cores
from neuroevo.system.versions import versions
from neuroevo.tasks.catalog import name_of, open_task
from neuroevo.tasks.makers import EnvFactory

MAX_SEEDS = 10**7  # in one call


def _checked_seeds(seeds: Iterable[int]) -> tuple[int, ...]:
    too_many = UserError(f"one call takes at most {MAX_SEEDS:,} seeds; pass the rest in another")
    try:
        if operator.length_hint(seeds) > MAX_SEEDS:  # before any of them is listed
            raise too_many
        checked = tuple(map(operator.index, itertools.islice(seeds, MAX_SEEDS + 1)))
    except OverflowError:  # a range whose length is beyond 64 bits
        raise too_many from None
    except TypeError:
        checked = ()
    if len(checked) > MAX_SEEDS:
        raise too_many
    if not checked or min(checked) < 0 or max(checked) >= 2**63:
        raise UserError(
            f"seeds must be a list of whole numbers from 0, one per episode, not {seeds!r:.60}"
        )
    return checked


class Evaluator:
    """Plays whole populations of policies on a task, as `train` does.

    `env` is a task's name or a function that makes the env. The settings are those of `train`,
    with the same defaults and presets:

    - task: env_args, max_episode_steps, preset
    - policy: policy, hidden, activation, memory, normalize, init, entry, seed
    - simulator: sim, device, threads

    Use it in a `with` block, or call `close`, to end the worker processes that it may start.
    """

    def __init__(
        self, env: str | EnvFactory, *, policy: str | torch.nn.Module | None = None, **settings: Any
    ) -> None:
        module = None if isinstance(policy, str) else policy
        named_policy = policy if module is None else user_code.UNNAMED
        config = evaluator_config(name_of(env), settings | {"policy": named_policy}, settings_of)
        self._config = config
        self._threads = config.threads or usable_cores()
        self._closed = False

        factory = None if isinstance(env, str) else env
        with ExitStack() as on_failure, self._computing():
            self._task = open_task(config.env, config.env_args, config.max_episode_steps, factory)
            on_failure.callback(self._task.close)
            self._controller = make_controller(self._task.info, config, module)
            self._start = starting_policy(self._task.info, config, self._controller)
            worlds = config.algorithm.population * config.episodes
            request = SimulatorRequest(
                self._task,
                self._controller,
                worlds,
                config.sim,
                config.device,
                measured=True,
                tracks_moments=config.normalize and self._controller.uses_normalizer,
                total_steps=OPEN_ENDED_GENERATIONS * worlds * self._task.info.horizon,
            )
            self._simulator = open_simulator(request)
            self._has_run = False
            require_memory_for_batch(self._simulator, members=1, episodes=1)
            on_failure.pop_all()
        self._normalizer = self._controller.first_normalizer(self._start)

    @property
    def parameters(self) -> int:
        """How many numbers make one member. Formulas have no fixed number, so for them it is 0."""
        return self._controller.genes if self._controller.is_vector else 0

    @property
    def sim(self) -> str:
        """The simulator that was chosen."""
        return self._simulator.sim

    @property
    def device(self) -> torch.device:
        """Where the results are, and where a population costs no copy."""
        return self._simulator.device

    @property
    def observation_names(self) -> tuple[str, ...]:
        """Of a policy's inputs."""
        return self._task.info.observation_names

    @property
    def action_names(self) -> tuple[str, ...]:
        """Of a policy's outputs."""
        return self._task.info.action_names

    def initial(self) -> Tensor:
        """The float32 [parameters] that `train` would start from."""
        if not self._controller.is_vector:
            raise UserError(
                "formulas have no vector to start from; make a Forest with Forest.parse or "
                "neuroevo.algorithms.Breeder"
            )
        key = Key((self._config.seed, 0), self.device)
        return self._controller.first_genome(self._task.info, key, self._start)

    def __call__(self, population: Any, seeds: Iterable[int] = (0,)) -> Evaluation:
        """Plays one episode per member and seed. Episode i starts as env.reset(seed=seeds[i]).

        `population` is [members, parameters] in torch, NumPy or JAX, or for trees a Forest.
        """
        if self._closed:
            raise UserError("this Evaluator is closed; call it inside its `with` block")
        checked_seeds = _checked_seeds(seeds)
        self._controller = self._controller.with_capacity_for(population)
        if getattr(population, "ndim", 0) == 2:  # converting a broadcast array would fill memory
            require_memory_for_batch(self._simulator, len(population), len(checked_seeds))
        members = self._controller.checked_population(population, self.device)
        with self._computing():
            simulator = self._fitted_simulator(len(members) * len(checked_seeds))
            require_memory_for_batch(simulator, len(members), len(checked_seeds))
            result = simulator.evaluate_one_group(members, self._normalizer.scaling, checked_seeds)
        return replace(result, measures=result.all_measures, normalizer=self._normalizer)

    def update_normalizer(self, result: Evaluation) -> None:
        """Takes in the observations of a result's episodes, except those of members that failed.

        Later calls and policies scale their inputs by the new mean and deviation. Nothing changes
        for formulas, or with normalize=False.
        """
        if not isinstance(result, Evaluation) or result.normalizer is None:
            raise UserError("update_normalizer takes the result of calling this Evaluator")
        worked = np.isfinite(result.returns.cpu().numpy()).all(1)
        steps = int(result.lengths.cpu().numpy()[worked].sum())
        if steps and result.moments.shape[-1]:
            moments = result.moments.cpu().numpy()[worked].sum((0, 1))
            self._normalizer = self._normalizer.updated(
                steps, moments, result.normalizer.scaling[0]
            )

    def policy(self, member: Any) -> Policy:
        """One member as a policy that can act, be saved and be exported.

        It has the normalizer as it is now, so it scores as that member does in the next call.
        """
        controller = self._controller.with_capacity_for(member)
        checked = controller.checked_population(member, torch.device("cpu"))
        if len(checked) != 1:
            raise UserError(f"a policy is one member, and this population has {len(checked)}")
        details = {"sim": self.sim, "versions": dict(versions())}
        return controller.policy(self._task.info, checked, self._normalizer.scaling, details)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._simulator.close()
            self._task.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy opens a simulator of its own, and so shares no buffer and no worker process."""
        return vars(self) | {"_simulator": self._simulator.request, "_has_run": False}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with quietly():
            self._simulator = open_simulator(state["_simulator"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _computing(self) -> Iterator[None]:
        """Torch keeps to one thread, because its sums change with their number."""
        with cpu.using_threads(self._threads), torch_threads(1):
            yield

    def _fitted_simulator(self, worlds: int) -> Simulator:
        """Fits the simulator to the first call's size, and to any forest that needs more room."""
        controller = self._controller
        if not self._has_run or self._simulator.controller != controller:
            request = replace(
                self._simulator.request,
                controller=controller,
                worlds=worlds,
                tracks_moments=self._config.normalize and controller.uses_normalizer,
            )
            self._simulator = self._simulator.reopened(request)
            self._has_run = True
        return self._simulator
