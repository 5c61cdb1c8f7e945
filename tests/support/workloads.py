"""Small calls that between them launch every kernel."""

import functools

import torch

from neuroevo import Forest
from neuroevo.evaluation.fused import fused_dynamics
from neuroevo.kernels import ops
from neuroevo.kernels.source import defines
from neuroevo.tasks.catalog import open_task
from neuroevo.trees.data import STRATEGIES
from neuroevo.trees.grammar import Grammar
from neuroevo.trees.mutations import MUTATIONS
from support.helpers import CPU, Contestants, key, random_trees

CLASSIC = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
KINDS = ("linear", "mlp", "recurrent", "tree")


def noise(device=CPU):
    return [key(3, device=device).normal(131), key(3, device=device).uniform(5, 77)]


def trees(device=CPU):
    forest = random_trees(70, outputs=2, device=device)
    grammar = Grammar(range(3), ["add", "sin", "if"], device=device)
    forest = MUTATIONS["insert"](forest, grammar, key(5, device=device))
    return [*forest.arrays, forest.programs()]


def rollout(env, kind, device=CPU, hidden=None):
    contestants = Contestants(open_task(env, {}, 30), kind, 23, device, hidden)
    return list(vars(contestants.play("fused", range(3))).values())


def act(kind, device=CPU):
    contestants = Contestants(open_task("Acrobot-v1", {}, None), kind, 23, device)
    entrants, setup, worlds = contestants.entrants(range(3)), contestants.setup, 69
    status = (torch.arange(worlds, device=device) % 5 > 0).to(torch.uint8)
    memory = torch.zeros(worlds, setup.controller.memory, device=device)
    moments = torch.zeros(worlds, 2, 6, dtype=torch.float64, device=device)
    actions = ops.act(
        setup.specialization, entrants.genomes, entrants.groups, entrants.normalizers,
        torch.from_numpy(setup.bounds).to(device), key(2, device=device).normal(worlds, 6), status, memory, moments,
    )  # fmt: skip
    return [actions, status, memory, moments]


def data(strategy, device=CPU):
    forest, x = (
        random_trees(9, outputs=2, functions=("add", "mul", "tanh", "if"), device=device),
        key(1, device=device).normal(150, 3),
    )
    # Back ends add the squares in different orders, so the errors are whole numbers, whose sums are exact.
    whole = Forest.parse(["x0 * x1 - x2", "if(x0, x1, 3)"]).to(device)
    return [forest.predict(x, strategy), whole.loss((2 * x).round(), x[:, 0].round(), strategy)]


def tally(device=CPU):
    signals = (key(4, device=device).normal(3, 70).double() * 2).round()
    status, totals = (torch.arange(70, device=device) % 3).to(torch.uint8), torch.ones_like(signals)
    live = torch.ones(70, dtype=torch.bool, device=device)
    ops.tally(signals, status, live, totals)
    return [status, live, totals]


def transition(device=CPU):
    source = defines(vectors=1) + fused_dynamics(open_task("Pendulum-v1", {}, None)).source
    return list(
        ops.transition(
            source, key(1, device=device).normal(70, 2), key(2, device=device).normal(70, 1), 3
        )
    )


WORKLOADS = {
    "noise": noise,
    "trees": trees,
    "tally": tally,
    **{f"data-{name}": functools.partial(data, name) for name in STRATEGIES},
    "transition": transition,
    "act-recurrent": lambda device=CPU: act("recurrent", device),
    "act-tree": lambda device=CPU: act("tree", device),
    "rollout-linear": lambda device=CPU: rollout("MountainCarContinuous-v0", "linear", device),
    "rollout-recurrent": lambda device=CPU: rollout("Acrobot-v1", "recurrent", device),
    "rollout-wide": lambda device=CPU: rollout("Pendulum-v1", "mlp", device, (40, 33)),
    "rollout-hopper": lambda device=CPU: rollout("Hopper-v5", "linear", device),
    "rollout-tree": lambda device=CPU: rollout("CartPole-v1", "tree", device),
}


def kernels_of(monkeypatch, *calls):
    """The kernels that the calls launch."""
    from neuroevo.kernels.source import Kernel

    seen, pack = {}, Kernel.pack
    with monkeypatch.context() as patch:
        patch.setattr(
            Kernel, "pack", lambda kernel, values: pack(seen.setdefault(kernel, kernel), values)
        )
        for call in calls:
            call()
    return list(seen)
