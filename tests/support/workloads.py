"""Small calls that between them launch every kernel."""

import functools

import mujoco
import numpy as np
import torch

from neuroevo.controllers.module import Module
from neuroevo.controllers.network import Network
from neuroevo.evaluation.fused.backend import fused_dynamics
from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.kernels import ops
from neuroevo.kernels.source import Kernel
from neuroevo.kernels.status import Command
from neuroevo.tasks.catalog import open_task
from neuroevo.trees.tiling import STRATEGIES
from support import low_rank, ppo_workloads, search_workloads
from support.data_workloads import data
from support.helpers import CPU, Contestants, key, random_trees, tensors_of
from support.one_step import Reader, stepped
from support.random_models import prism, text

CLASSIC = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
KINDS = ("linear", "mlp", "recurrent", "tree")
WORLDS = 70  # more than a block of threads, and no whole number of SIMD registers
BUMPS = f"""<mujoco>
  <asset> <mesh name="prism" vertex="{text(prism(7, 0.1, 0.05))}"/>
    <hfield name="bumps" nrow="6" ncol="6" size="0.5 0.5 0.1 1"
        elevation="{text(np.arange(36) % 5)}"/>
  </asset>
  <worldbody> <geom type="hfield" hfield="bumps"/> <geom type="plane" size="0 0 1" pos="0 0 0.07"/>
    <body> <freejoint name="free"/> <geom size="0.07"/> <site name="eye"/> </body>
    <body> <freejoint/> <geom type="mesh" mesh="prism"/> </body> </worldbody>
  <actuator> <motor joint="free"/> </actuator> <sensor> <rangefinder site="eye"/> </sensor>
</mujoco>"""


def noise(device=CPU):
    return [key(3, device=device).normal(131), key(3, device=device).uniform(5, 77)]


def trees(device=CPU):
    forest = random_trees(70, outputs=2, device=device)
    return [*forest.arrays, forest.genes().view(torch.int32)]


def rollout(env, kind, device=CPU, hidden=None, measured=True):
    task = open_task(env, {}, 30)
    contestants = Contestants(task, kind, 23, device, hidden, measured=measured)
    return list(tensors_of(contestants.roll_out("fused", range(3))).values())


def rollout_low_rank(device=CPU):
    """Groups that share a warp, and members that fill more than one interleaved tile."""
    task = open_task("InvertedPendulum-v5", {}, 10)
    network = low_rank.network_for(task, "recurrent", (34, 5), 2, activation="relu")
    batch = low_rank.random_batch(network, (3, 31, 1), device=device)
    (played,) = low_rank.play(task, network, "fused", batch)
    return list(tensors_of(played).values())


def interleave(device=CPU):
    return [ops.interleave(key(1, device=device).normal(35, 3))]


def _acted(controller, rows, tables, bounds, shared=None):
    """One step of 69 worlds. Every fifth is over, and one fails on its observation."""
    device = rows.device
    worlds = 69
    observations = key(2, device=device).normal(worlds, controller.inputs)
    observations[7, 0] = torch.inf
    status = (torch.arange(worlds, device=device) % 5 > 0).to(torch.uint8)
    memory = torch.zeros(worlds, controller.memory, device=device)
    moments = torch.zeros(worlds, 2, controller.inputs, dtype=torch.float64, device=device)
    actions = ops.act(
        controller.kernel_source(tracks_moments=True),
        rows,
        torch.zeros(len(rows), dtype=torch.int32, device=device),
        tables,
        torch.from_numpy(bounds).to(device),
        observations,
        status,
        memory,
        moments,
        shared,
    )
    return [actions, status, memory, moments]


def act(kind, device=CPU):
    contestants = Contestants(open_task("Acrobot-v1", {}, None), kind, 23, device)
    batch = contestants.batch(range(3))
    return _acted(
        contestants.controller, batch.genomes, batch.observation_scaling, contestants.request.bounds
    )


def act_low_rank(device=CPU):
    """So many inputs that no back end keeps them on the stack."""
    network = Network("recurrent", 4099, 2, (3,), noise_rank=2)
    batch = low_rank.random_batch(network, (23,), device=device)
    bounds = np.float32([[1, 1], [0, 0], [-9, -9], [9, 9]])
    actions, status, memory, _ = _acted(
        network, batch.genomes, batch.observation_scaling, bounds, batch.shared
    )
    return [actions, status, memory]


def act_module(device=CPU):
    """A module's rows are each world's outputs. Some need the clip, and one has diverged."""
    task = open_task("Hopper-v5", {}, None).info
    controller = Module("module", task.observations.inputs, task.actions.outputs)
    outputs = key(6, device=device).normal(69, controller.outputs)
    outputs[3, 1] = torch.nan
    tables = key(7, device=device).normal(1, 2, controller.inputs)
    return _acted(controller, outputs, tables, controller.action_bounds(task.actions))


def dense(device=CPU):
    """Three rows for each of 23 members, through a layer of 5 inputs and 37 outputs."""
    layer = Network("linear", 5, 37)
    weights = key(8, device=device).normal(23, layer.genes)
    inputs = key(9, device=device).normal(23, 3, layer.inputs)
    return [ops.dense(layer.kernel_source(False), weights, inputs, layer.outputs)]


def tally(device=CPU):
    """A reward, an ending and four measures for each world. One live world's reward is infinite."""
    signals = key(4, device=device).normal(WORLDS, 6).double()
    signals[:, 1] = signals[:, 1] > 0
    signals[4, 0] = torch.inf
    status = (torch.arange(WORLDS, device=device) % 3).to(torch.uint8)
    live = torch.ones(WORLDS, dtype=torch.bool, device=device)
    totals = torch.ones_like(signals)
    ops.tally(signals, status, live, totals)
    return [status, live, totals]


def fused_step(task, states, actions):
    """The next states, then the observations, rewards and endings, after a step of each state."""
    worlds = FusedWorlds(task, fused_dynamics(task), states.device)
    worlds.resize(len(states))
    worlds.states.copy_(states)
    step = worlds.step(actions, torch.ones_like(worlds.commands, dtype=torch.bool))
    return worlds.states, step.observations, step.rewards, step.terminated


def stepped_worlds(env, device=CPU):
    """Fused worlds with their measures, after a reset and one step with random actions."""
    task = open_task(env, {}, None)
    worlds = FusedWorlds(task, fused_dynamics(task), device, measured=True)
    worlds.reset(torch.arange(WORLDS))
    if env == "Hopper-v5":
        worlds.states[::2, 1] -= 0.06  # meters of height, which puts the foot on the floor
    actions = key(2, device=device).normal(*worlds.actions.shape)
    worlds.step(actions, torch.ones(WORLDS, dtype=torch.bool, device=device))
    return worlds


def results_of(worlds):
    """Copies of the states, the observations, the rewards, the endings and each measure."""
    observations, rewards, terminated, measures = worlds.latest[:4]
    results = [worlds.states, observations, rewards, terminated, *measures.values()]
    return [result.clone() for result in results]


def transition(env, device=CPU):
    """Every command, side by side in one launch."""
    worlds = stepped_worlds(env, device)
    before = results_of(worlds)
    worlds.commands.copy_(torch.arange(WORLDS) % len(Command))
    worlds.launch()
    return before + results_of(worlds)


def transition_on_bumps(device=CPU):
    """Calls each collider that is written in C++, and casts rays at a height field and a mesh."""
    definition = Reader(mujoco.MjModel.from_xml_string(BUMPS), ("qvel", "sensordata"))
    qpos = key(11).normal(WORLDS, 14).numpy() * np.tile([0.1, 0.1, 0.02, 1, 1, 1, 1], 2)
    qpos[:, 2::7] += 0.15
    step = stepped(definition, qpos, np.zeros((WORLDS, 12)), np.zeros((WORLDS, 1)), device=device)
    return [step.observations]


WORKLOADS = {
    "noise": noise,
    "trees": trees,
    "tally": tally,
    "dense": dense,
    "starts": search_workloads.starts,
    "scores": search_workloads.scores,
    **{name: functools.partial(search_workloads.search, name) for name in search_workloads.ISLANDS},
    "interleave": interleave,
    "restart": ppo_workloads.restart,
    "collect-cartpole": functools.partial(ppo_workloads.collect, "CartPole-v1"),
    "collect-hopper": functools.partial(ppo_workloads.collect, "Hopper-v5"),
    "explore-box": functools.partial(ppo_workloads.explore, ppo_workloads.BOX),
    "explore-choices": functools.partial(ppo_workloads.explore, ppo_workloads.CHOICES),
    "ppo-box": functools.partial(ppo_workloads.update, ppo_workloads.BOX),
    "ppo-choices": functools.partial(ppo_workloads.update, ppo_workloads.CHOICES),
    **{f"data-{name}": functools.partial(data, name) for name in STRATEGIES},
    "transition-pendulum": functools.partial(transition, "Pendulum-v1"),
    "transition-hopper": functools.partial(transition, "Hopper-v5"),
    "transition-bumps": transition_on_bumps,
    "act-recurrent": functools.partial(act, "recurrent"),
    "act-tree": functools.partial(act, "tree-memory"),
    "act-low-rank": act_low_rank,
    "act-module": act_module,
    "rollout-linear": functools.partial(
        rollout, "MountainCarContinuous-v0", "linear", measured=False
    ),
    "rollout-recurrent": functools.partial(rollout, "Acrobot-v1", "recurrent"),
    "rollout-wide": functools.partial(rollout, "Pendulum-v1", "mlp", hidden=(40, 33)),
    "rollout-hopper": functools.partial(rollout, "Hopper-v5", "linear"),
    "rollout-low-rank": rollout_low_rank,
    "rollout-tree": functools.partial(rollout, "CartPole-v1", "tree-memory"),
}


def kernels_of(monkeypatch, *calls):
    """The kernels that the calls launch."""
    seen = {}
    pack = Kernel.pack

    def watched_pack(kernel, values):
        seen[kernel] = None
        return pack(kernel, values)

    with monkeypatch.context() as patch:
        patch.setattr(Kernel, "pack", watched_pack)
        for call in calls:
            call()
    return list(seen)
