"""Turns settings into a run that can start, or says why not, before anything is written."""

import importlib.util
import inspect
import math
from dataclasses import replace

import torch

from neuroevo.algorithms.base import Problem
from neuroevo.algorithms.ppo.settings import ACTION_SPACES
from neuroevo.algorithms.user import find_user_class, takes_measures
from neuroevo.controllers.controller import Controller, Policy
from neuroevo.controllers.making import make_controller, starting_policy
from neuroevo.controllers.policy_file import find_policy
from neuroevo.errors import UserError, missing_extra
from neuroevo.evaluation.memory import require_memory, world_bytes
from neuroevo.evaluation.selection import OPEN_ENDED_GENERATIONS
from neuroevo.evaluation.simulator import Simulator, SimulatorRequest
from neuroevo.kernels import cpu
from neuroevo.parallel.layout import Layout
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.settings.config import Config
from neuroevo.settings.registry import ALGORITHMS, LOGGERS
from neuroevo.system.console import counted
from neuroevo.system.user_code import short_name
from neuroevo.tasks.task import Task
from neuroevo.training.context import RunContext
from neuroevo.training.exchange import Exchange
from neuroevo.training.startup.placement import open_for_rank
from neuroevo.training.startup.request import OwnObjects


def describe_run(context: RunContext) -> str:
    """Returns a run's first line."""
    config = context.config
    work = config.algorithm.describe(config.episodes)
    if config.islands > 1:
        work = f"{config.islands} islands of {work}"
    device = context.device
    threads = cpu.thread_count()
    where = f"cpu, {counted(threads, 'thread')}"
    if config.sim == "gymnasium":
        where = f"cpu, {threads} worker {'process' if threads == 1 else 'processes'}"
        where += f" (algorithm on {device})" if device.type == "cuda" else ""
    elif device.type == "cuda":
        where = f"{device}, {torch.cuda.get_device_name(device)}"
    if context.exchange.group.size > 1:
        where += f", in each of {context.exchange.group.size} ranks"
    policy = f"{config.policy}{context.problem.controller.describe()} policy"
    return (
        f"{config.env}: {short_name(config.algo)}, {policy}, {work}; "
        f"simulator {config.sim} on {where}"
    )


def _held_members(config: Config, layout: Layout) -> int:
    """Counts this rank's members. It refuses too few for the ranks that share an island."""
    held = set(layout.held)
    members = 0
    for index in range(config.islands):
        own = config.of_island(index).algorithm
        holders = len(layout.holders(index % config.searches))
        if holders > own.population and "population" in own.values():
            raise UserError(
                f"{holders} ranks cannot share {own.population} members; raise --population"
            )
        if index % config.searches in held:
            members += own.population
    return members


def _require_memory(config: Config, simulator: Simulator, members: int, islands: int) -> None:
    controller = simulator.controller
    per_world = world_bytes(simulator.task, simulator.sim)
    training_bytes = members * config.episodes * per_world
    validation_bytes = islands * config.eval_episodes * controller.candidates * per_world
    # The population, its noise, a copy in the kernel's layout and one being replaced,
    # and a few copies of the search's state.
    genome_bytes = 16 * (controller.member_floats * members + 8 * controller.genes * islands)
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
    require_memory(needed, simulator.device, work, remedy)


def _require_loggers(config: Config) -> None:
    for name in LOGGERS.keys() & config.logger:
        library = LOGGERS[name].library
        if library and not importlib.util.find_spec(library):
            raise missing_extra(f"--logger {name}", library)


def _wants_measures(config: Config, objects: OwnObjects) -> bool:
    if config.algo in ALGORITHMS:
        return config.algorithm.SHARES_AN_ARCHIVE
    own = objects.algorithm or find_user_class(config.algo)
    return not inspect.isclass(own) or takes_measures(own)  # a function may make any class


def _simulator_request(
    config: Config, task: Task, controller: Controller, ranks: int, selects_on_measures: bool
) -> SimulatorRequest:
    """Returns the same on every rank, so that all choose alike."""
    worlds = -(-config.algorithm.worlds(config.episodes) * config.islands // ranks)
    has_limit = config.generations or config.max_env_steps or config.time_limit
    generations = (config.generations or math.inf) if has_limit else OPEN_ENDED_GENERATIONS
    horizon = task.info.cut_at(config.training_horizon).horizon
    steps = generations * worlds * config.algorithm.steps_per_world(horizon)
    return SimulatorRequest(
        task,
        controller,
        worlds,
        config.sim,
        config.device,
        measured=True if task.stock is None or selects_on_measures else None,
        tracks_moments=config.normalize and controller.uses_normalizer,
        total_steps=min(steps, (config.max_env_steps or math.inf) / ranks),
        time_limit=config.time_limit or math.inf,
    )


def _ppo_trial(config: Config, simulator: Simulator) -> str:
    """Returns --try-ppo as it applies to this run, and refuses `always` where PPO cannot run."""
    if config.try_ppo == "never" or config.algo == "ppo":
        return "never"
    actions = simulator.task.info.action_space["type"]
    obstacles = {
        f"--policy {short_name(config.policy)}": config.policy not in ("linear", "mlp"),
        "--islands": config.islands > 1,
        "--init": bool(config.init),
        "--noise-rank": bool(config.algorithm.factor_rank),
        f"--algo {config.algo}": config.algorithm.SHARES_AN_ARCHIVE,
        f"actions in a {actions}": actions not in ACTION_SPACES,
    }
    obstacle = next((name for name, applies in obstacles.items() if applies), None)
    if config.try_ppo == "always" and obstacle:
        raise UserError(f"--try-ppo always does not go with {obstacle}")
    if config.try_ppo == "auto" and (obstacle or not simulator.suits_ppo):
        return "never"
    return config.try_ppo


def plan_run(
    config: Config,
    task: Task,
    group: ProcessGroup,
    objects: OwnObjects,
    saved_start: Policy | None = None,
) -> RunContext:
    """Opens the run's simulator, which the caller closes, and fills in what was left to `auto`.

    `saved_start` is the policy of --init as a checkpoint holds it. Its file may be gone.
    """
    controller = make_controller(task.info, config, objects.module)
    if config.algorithm.factor_rank:
        controller = controller.with_noise_rank(config.algorithm.factor_rank)
    layout = Layout(config.searches, group.size, group.rank)
    members = _held_members(config, layout)
    _require_loggers(config)
    start = saved_start
    init = config.init
    if start:
        controller.starting_from(start)
    elif init:
        start = starting_policy(task.info, config, controller)
        init = str(find_policy(init).resolve())

    request = _simulator_request(
        config, task, controller, group.size, _wants_measures(config, objects)
    )
    simulator = open_for_rank(request, group)
    _require_memory(config, simulator, members, len(layout.held))
    device = simulator.device
    resolved = replace(
        config,
        sim=simulator.sim,
        device=str(device) if group.size == 1 else device.type,
        max_episode_steps=task.info.max_episode_steps,
        init=init,
        try_ppo=_ppo_trial(config, simulator),
    )
    problem = Problem(task.info, controller, start)
    return RunContext(resolved, problem, simulator, Exchange(group, layout, device), objects)
