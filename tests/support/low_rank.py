"""Members under low-rank noise, and the dense members that they stand for."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import torch

from neuroevo.controllers.network import Network
from neuroevo.evaluation.selection import open_simulator
from neuroevo.evaluation.simulator import Batch, SimulatorRequest
from support.helpers import CPU, key


def network_for(task, kind, hidden, rank, **more):
    spaces = (task.info.observations.inputs, task.info.actions.outputs)
    return Network(kind, *spaces, hidden, noise_rank=rank, **more)


def random_batch(network, sizes, episodes=2, device=CPU):
    """Groups of these sizes, each with its own genome, normalizer and seeds."""
    groups = len(sizes)
    scale = max(network.widths) ** -0.5
    tables = 0.1 * key(3, device=device).normal(groups, 2, network.inputs)
    tables[:, 1] += 1
    return Batch(
        genomes=scale * key(1, device=device).normal(sum(sizes), network.member_floats),
        group_index=torch.tensor(np.repeat(range(groups), sizes), dtype=torch.int32, device=device),
        observation_scaling=tables,
        seeds=np.arange(groups * episodes).reshape(groups, episodes),
        shared=scale * key(2, device=device).normal(groups, network.genes),
    )


def written_out(network, batch):
    """The batch with each member's whole genome, for the same network without noise."""
    rank = network.noise_rank
    genomes = batch.shared[batch.group_index].double()
    for genome, factors in zip(genomes, batch.genomes.double(), strict=True):
        for layer, place in zip(network.layers(genome), network.factor_layout, strict=True):
            left = factors[place.left : place.right].view(rank, place.inputs)
            right = factors[place.right : place.biases].view(rank, place.outputs)
            layer[:-1] += left.T @ right
            layer[-1] += factors[place.biases : place.biases + place.outputs]
    return replace(batch, genomes=genomes.float(), shared=None)


def play(task, network, sim, *batches):
    """An Evaluation for each batch."""
    device = batches[0].genomes.device
    worlds = len(batches[0].genomes) * batches[0].episodes
    request = SimulatorRequest(task, network, worlds, sim, str(device), tracks_moments=True)
    with closing(open_simulator(request)) as simulator:
        return [simulator.roll_out(batch) for batch in batches]
