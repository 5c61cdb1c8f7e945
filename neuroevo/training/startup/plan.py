"""Turns settings into a run that can start, or says why not, before anything is written."""

import importlib.util
from dataclasses import dataclass, replace

import torch

from neuroevo.algorithms.base import Problem
from neuroevo.controllers.making import make_controller, starting_policy
from neuroevo.controllers.policy import Policy
from neuroevo.controllers.policy_file import find_policy
from neuroevo.errors import UserError, missing_extra
from neuroevo.evaluation.backend import Setup
from neuroevo.evaluation.memory import require_memory, world_bytes
from neuroevo.evaluation.selection.choose import Choice
from neuroevo.kernels import cpu
from neuroevo.parallel.layout import Layout
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.settings.config import Config
from neuroevo.settings.registry import LOGGERS, SIMULATORS
from neuroevo.system.console import counted
from neuroevo.system.user_code import short_name
from neuroevo.tasks.task import Task
from neuroevo.training.startup.placement import choose_for_rank


@dataclass(frozen=True)
class Plan:
    config: Config  # with what was left to `auto` or to the task filled in
    problem: Problem
    setup: Setup
    choice: Choice
    layout: Layout

    def describe(self) -> str:
        config = self.config
        policy = config.policy
        if self.problem.controller.hidden:
            policy += " " + "x".join(map(str, self.problem.controller.hidden))
        if self.problem.controller.activation != "tanh":
            policy += f" {self.problem.controller.activation}"
        work = f"{config.algorithm.population} members x {counted(config.episodes, 'episode')}"
        if self.problem.controller.noise_rank:
            work += f" with noise of rank {self.problem.controller.noise_rank}"
        if config.islands > 1:
            work = f"{config.islands} islands of {work}"
        where = self._where()
        if self.layout.ranks > 1:
            where += f", in each of {self.layout.ranks} ranks"
        return (
            f"{config.env}: {short_name(config.algo)}, {policy} policy, {work}; "
            f"simulator {config.sim} on {where}"
        )

    def _where(self) -> str:
        device = self.setup.device
        threads = cpu.thread_count()
        if self.config.sim == "gymnasium":
            workers = f"cpu, {threads} worker {'process' if threads == 1 else 'processes'}"
            return f"{workers} (algorithm on {device})" if device.type == "cuda" else workers
        if device.type == "cuda":
            return f"{device}, {torch.cuda.get_device_name(device)}"
        return f"cpu, {counted(threads, 'thread')}"


def _held_members(config: Config, layout: Layout) -> int:
    """Also refuses a population that is too small for the ranks that share it."""
    held = set(layout.held)
    members = 0
    for index in range(config.islands):
        own = config.of_island(index).algorithm
        holders = len(layout.holders(index))
        if holders > own.population:
            raise UserError(
                f"{holders} ranks cannot share {own.population} members; raise --population"
            )
        if index in held:
            members += own.population
    return members


def _require_memory(config: Config, setup: Setup, sim: str, members: int, islands: int) -> None:
    controller = setup.controller
    per_world = world_bytes(setup, sim)
    training_bytes = members * config.episodes * per_world
    validation_bytes = islands * config.eval_episodes * controller.candidates * per_world
    # The population, its noise, a copy in the kernel's layout and one being replaced,
    # and a few copies of the search's state.
    member_floats = controller.factors if controller.noise_rank else controller.genes
    genome_bytes = 16 * (member_floats * members + 8 * controller.genes * islands)
    search_bytes = config.algorithm.extra_bytes(controller.genes, members, islands)
    needed = genome_bytes + search_bytes + max(training_bytes, validation_bytes)

    parameters = f"{controller.genes:,} parameters"
    size = controller.size_flag
    more_islands = ", --islands" if islands > 1 else ""
    if validation_bytes > max(training_bytes + genome_bytes, search_bytes):
        work = f"{config.eval_episodes:,} validation episodes"
        remedy = f"lower --eval-episodes{more_islands}"
    elif search_bytes > training_bytes + genome_bytes:
        work = f"the state of --algo {config.algo} and {parameters}"
        smaller = (
            "lower --lifetime" if "lifetime" in config.flat() else "use --algo sep-cmaes or snes"
        )
        remedy = f"{smaller}, or lower {size}"
    else:
        work = f"{members:,} members x {config.episodes:,} episodes with {parameters}"
        remedy = f"lower --population{more_islands}, --episodes or {size}"
    require_memory(needed, setup.device, work, remedy)


def _require_loggers(config: Config) -> None:
    for name in LOGGERS.keys() & config.logger:
        library = LOGGERS[name].library
        if library and not importlib.util.find_spec(library):
            raise missing_extra(f"--logger {name}", library)


def make_plan(
    config: Config,
    task: Task,
    group: ProcessGroup,
    module: torch.nn.Module | None = None,
    saved_start: Policy | None = None,
) -> Plan:
    """`saved_start` is the policy of --init as a checkpoint holds it. Its file may be gone."""
    controller = make_controller(task.info, config, module)
    if config.algorithm.factor_rank:
        controller = controller.with_noise_rank(config.algorithm.factor_rank)
    layout = Layout(config.islands, group.size, group.rank)
    members = _held_members(config, layout)
    # The same on every rank, so that all choose alike.
    worlds = -(-config.algorithm.population * config.islands // group.size) * config.episodes
    choice = choose_for_rank(config, task, controller, group, worlds)
    _require_loggers(config)
    tracks_moments = config.normalize and controller.uses_normalizer
    # A lock-step simulator would work out a stock task's measures in every training step.
    measured = task.stock is None or bool(SIMULATORS[choice.sim].backend)
    setup = Setup(
        task,
        choice.device,
        worlds,
        measured,
        controller=controller,
        tracks_moments=tracks_moments,
    )
    _require_memory(config, setup, choice.sim, members, len(layout.held))

    start = saved_start
    init = config.init
    if start:
        controller.starting_from(start)
    elif init:
        start = starting_policy(task.info, config, controller)
        init = str(find_policy(init).resolve())
    resolved = replace(
        config,
        sim=choice.sim,
        device=str(choice.device) if group.size == 1 else choice.device.type,
        max_episode_steps=task.info.max_episode_steps,
        init=init,
    )
    return Plan(resolved, Problem(task.info, controller, start), setup, choice, layout)
