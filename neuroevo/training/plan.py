"""Turns settings into a run that can start, or says why it cannot, before anything is written or simulated."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import importlib.util
import platform
from dataclasses import dataclass

import torch

from neuroevo.controllers.controller import Controller, action_bounds, scaling_nodes
from neuroevo.controllers.formula_file import is_formula_file, read_formulas
from neuroevo.controllers.module import OwnNetwork, build_module
from neuroevo.controllers.policy import ModulePolicy, Policy
from neuroevo.controllers.policy_file import find_policy, load
from neuroevo.distillation.search import Lesson, room_for
from neuroevo.errors import UserError, missing_extra
from neuroevo.evaluation.choose import Route, choose_route
from neuroevo.evaluation.simulator import Setup
from neuroevo.kernels import cpu
from neuroevo.parallel.layout import Layout
from neuroevo.parallel.team import Team
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.settings.config import BUILT_IN_POLICIES, Config, GPSettings, PopulationSettings
from neuroevo.system.console import counted, warn
from neuroevo.system.resources import VERSION, usable_memory
from neuroevo.tasks.task import Task, require_fit

MAX_LAYER_WIDTH = 2**17  # a layer's values are on a thread's stack
WORLD_BYTES = {
    "mujoco": 500,
    "mjx": 4000,
    "warp": 4000,
}  # an engine's state for a world, a degree of freedom


@dataclass(frozen=True)
class Plan:
    config: Config  # with what was left to `auto` or to the task filled in
    setup: Setup
    route: Route
    layout: Layout
    start: Policy | None  # from --init
    lesson: Lesson | None = None  # from the teacher of a distillation

    @property
    def controller(self) -> Controller:
        return self.setup.controller

    @property
    def node_limit(self) -> int:
        """The nodes that --max-nodes leaves a tree before its scaling."""
        assert isinstance(self.config.algorithm, GPSettings)
        return self.config.algorithm.max_nodes - scaling_nodes(self.setup.bounds)

    def describe(self) -> str:
        config, threads = self.config, cpu.thread_count()
        shape = "x".join(map(str, self.controller.hidden))
        if self.route.name == "gymnasium":
            where = f"cpu, {threads} worker process{'es' * (threads > 1)}"
            where += (
                f" (algorithm on {self.route.device})" if self.route.device.type == "cuda" else ""
            )
        elif self.route.device.type == "cuda":
            where = f"{self.route.device}, {torch.cuda.get_device_name(self.route.device)}"
        else:
            where = f"cpu, {counted(threads, 'thread')}"
        if self.layout.ranks > 1:
            where += f", in each of {self.layout.ranks} ranks"
        islands = f"{config.islands} islands of " * (config.islands > 1)
        return (
            f"{config.env}: {config.algo}, {' '.join(filter(None, [config.policy, shape]))} policy, "
            f"{islands}{config.algorithm.population} members x {counted(config.episodes, 'episode')}; "
            f"simulator {self.route.name} on {where}"
        )


@functools.cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "neuroevo": VERSION}
    for name in ("torch", "numpy", "gymnasium", "mujoco", "jax", "brax", "playground", "warp-lang"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


def _controller(config: Config, task: Task, network: OwnNetwork | None) -> Controller:
    inputs, outputs = task.info.observations.inputs, task.info.actions.outputs
    if network:
        return Controller("module", inputs, outputs, parameters=len(network.genome()))
    if not isinstance(config.algorithm, GPSettings):
        return Controller(
            config.policy, inputs, outputs, () if config.policy == "linear" else config.hidden
        )
    limit, reserved = (
        config.algorithm.max_nodes,
        scaling_nodes(action_bounds(task.info.actions, "tree")),
    )
    if limit <= reserved:
        raise UserError(
            f"--max-nodes {limit} leaves no room: scaling to this task's actions takes {reserved}; "
            f"use {reserved + 1} or more"
        )
    capacity = room_for(limit - reserved) if config.algo == "distill" else limit - reserved
    return Controller("tree", inputs, outputs, capacity=capacity)


def _require_memory(config: Config, setup: Setup, sim: str, members: int, islands: int) -> None:
    controller = setup.controller
    worlds = max(
        members * config.episodes,
        islands * config.eval_episodes * (7 if controller.kind == "tree" else 1),
    )
    # The population, its noise and their temporaries; each world's results and moments; a few copies of the state.
    needed = 16 * controller.genes * (members + 8) + worlds * (64 + 32 * controller.inputs)
    if config.algo in ("cmaes", "xnes"):
        needed += (48 + 16 * islands) * controller.genes**2  # covariances and their factors
    if isinstance(config.algorithm, PopulationSettings) and config.algorithm.aging:
        needed += 8 * controller.genes * members * config.algorithm.lifetime
    if setup.task.definition and sim != "gymnasium":
        needed += worlds * WORLD_BYTES.get(sim, 0) * setup.task.definition.model.nv
    on_gpu = setup.device.type == "cuda"
    available = (
        torch.cuda.get_device_properties(setup.device).total_memory if on_gpu else usable_memory()
    )
    if needed > 0.8 * available:
        raise UserError(
            f"{members:,} members x {config.episodes:,} episodes with {controller.genes:,} parameters need about "
            f"{needed / 1e9:,.1f} GB of memory, and {setup.device} has {available / 1e9:.1f} GB; "
            f"lower --population, --episodes or {'--max-nodes' if controller.kind == 'tree' else '--hidden'}"
        )
    if max(controller.widths) > MAX_LAYER_WIDTH:
        raise UserError(
            f"a layer of {max(controller.widths):,} values is wider than the {MAX_LAYER_WIDTH:,} supported"
        )


def _start(init: str, config: Config, task: Task) -> Policy:
    start = read_formulas(find_policy(init), task.info) if is_formula_file(init) else load(init)
    if start.task.env == task.info.env and start.task.env_args != task.info.env_args:
        warn(
            f"{init} was trained with the env arguments {start.task.env_args}, and this run has {task.info.env_args}"
        )
    require_fit(start.task, task.info)
    hidden = start.controller.hidden
    if start.controller.kind != (
        config.policy if config.policy in BUILT_IN_POLICIES else "module"
    ) or (hidden and hidden != config.hidden):
        widths = " --hidden " + " ".join(map(str, hidden)) if hidden else ""
        raise UserError(f"--init {init} needs --policy {start.kind}{widths}")
    return start


def _held_members(config: Config, layout: Layout) -> int:
    """Also refuses what the islands or the ranks cannot do with their populations."""
    held = 0
    for index in range(config.islands):
        own = config.of_island(index).algorithm
        room = own.bred - own.elites if isinstance(own, PopulationSettings) else own.population
        if config.islands > 1 and config.migrants > room:
            raise UserError(
                f"--migrants {config.migrants} is more than an island has room for; use {room} or fewer"
            )
        if len(layout.holders(index)) > own.population:
            raise UserError(
                f"{len(layout.holders(index))} ranks cannot share {own.population} members; raise --population"
            )
        held += own.population * (index in layout.held)
    return held


def _route(config: Config, task: Task, team: Team, worlds: int, own_network: bool) -> Route:
    """Each rank on a machine has the GPU of its own number."""
    route = choose_route(task, config.sim, config.device, worlds, cpu.thread_count(), own_network)
    if route.device.type == "cpu" or team.size == 1:
        return route
    if team.local_size > torch.cuda.device_count() or (
        ":" in config.device and team.local_size > 1
    ):
        gpus = 1 if ":" in config.device else torch.cuda.device_count()
        raise UserError(
            f"{team.local_size} ranks on this machine need a GPU each, and --device {config.device} has {gpus}"
        )
    device = route.device if ":" in config.device else torch.device("cuda", team.local_rank)
    torch.cuda.set_device(device)
    return dataclasses.replace(route, device=device)


def make_plan(
    config: Config,
    task: Task,
    team: Team,
    module: torch.nn.Module | None = None,
    saved: Checkpoint | None = None,
) -> Plan:
    network = None
    if config.policy not in BUILT_IN_POLICIES:
        module = build_module(config.policy, task.info, config.seed) if module is None else module
        network = OwnNetwork.adopt(module, task.info, config.normalize)
    controller = _controller(config, task, network)
    layout = Layout(config.islands, team.size, team.rank)
    members = _held_members(config, layout)
    # The same on every rank, so that all choose alike.
    worlds = -(-config.algorithm.population * config.islands // team.size) * config.episodes
    route = _route(config, task, team, worlds, bool(network))
    if "wandb" in config.logger and not importlib.util.find_spec("wandb"):
        raise missing_extra("--logger wandb", "wandb")
    bounds = action_bounds(task.info.actions, controller.kind)
    setup = Setup(
        task,
        controller,
        bounds,
        config.normalize and controller.kind != "tree",
        route.device,
        network,
    )
    _require_memory(config, setup, route.name, members, len(layout.held))

    start, init = saved.start if saved else None, config.init
    if init and not saved:
        start, init = _start(init, config, task), str(find_policy(init).resolve())
    if network and isinstance(start, ModulePolicy):
        start.attach(network.module)
    resolved = dataclasses.replace(
        config,
        sim=route.name,
        device=str(route.device) if team.size == 1 else route.device.type,
        max_episode_steps=task.info.max_episode_steps,
        init=init,
    )
    return Plan(resolved, setup, route, layout, start)
