"""Members that share a genome, and each hold only a low-rank change to it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from neuroevo.controllers.network import Network
from neuroevo.controllers.population import DensePopulation
from neuroevo.kernels import cpu, ops
from neuroevo.kernels.status import Status
from neuroevo.tasks.catalog import open_task
from support.helpers import assert_same_rollouts, key, tensors_of
from support.low_rank import network_for, play, random_batch, written_out

SIZES = (3, 1, 9, 2)  # so that a pack of lanes holds several groups


@pytest.mark.parametrize(
    ("env", "sim", "kind", "hidden", "rank"),
    [
        ("Pendulum-v1", "fused", "linear", (), 1),
        ("Pendulum-v1", "fused", "mlp", (40, 33), 3),
        ("Pendulum-v1", "fused", "recurrent", (6,), 2),
        pytest.param("Pendulum-v1", "gymnasium", "recurrent", (6,), 2, marks=pytest.mark.slow),
        pytest.param("Reacher-v5", "mujoco", "mlp", (40, 33), 3, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_members_play_as_their_whole_genomes_do(env, sim, kind, hidden, rank):
    task = open_task(env, {}, 12)
    network = network_for(task, kind, hidden, rank)
    noisy = random_batch(network, SIZES)
    champions = replace(noisy, genomes=torch.zeros_like(noisy.genomes))
    dense_batches = [written_out(network, batch) for batch in (noisy, champions)]
    with cpu.using_threads(1):
        played, centers = play(task, network, sim, noisy, champions)
        dense, dense_centers = play(task, replace(network, noise_rank=0), sim, *dense_batches)
    torch.testing.assert_close(tensors_of(played), tensors_of(dense), rtol=1e-4, atol=1e-4)
    assert (played.returns - centers.returns).abs().median() > 0.01
    assert_same_rollouts(centers, dense_centers)


def test_a_member_plays_the_same_alone_and_beside_other_groups_that_fail():
    task = open_task("CartPole-v1", {}, 40)
    network = network_for(task, "recurrent", (6,), 2)
    batch = random_batch(network, SIZES)
    batch.shared[1, 0] = torch.nan
    batch.genomes[5, 0] = torch.nan
    each_alone = [
        replace(batch, genomes=genes[None], group_index=group[None])
        for genes, group in zip(batch.genomes, batch.group_index, strict=True)
    ]
    together, *alone = play(task, network, "fused", batch, *each_alone)
    assert (~together.returns.isfinite()).any(1).nonzero().flatten().tolist() == [3, 5]
    assert len(together.lengths.unique()) > 5
    for name, values in tensors_of(together).items():
        expected = torch.cat([tensors_of(result)[name] for result in alone])
        torch.testing.assert_close(values, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.slow
@pytest.mark.parametrize("hidden", [(1000, 1000), (100_000,)])
def test_a_large_network_plays_on_a_stack_of_one_megabyte(hidden):
    """The first runs across the lanes. The second is too wide for that."""
    task = open_task("Pendulum-v1", {}, 3)
    network = network_for(task, "mlp", hidden, 1)
    batch = random_batch(network, (2, 1), episodes=1)

    def play_in_this_thread():
        with cpu.using_threads(1):
            return play(task, network, "fused", batch)

    before = threading.stack_size(2**20)
    try:
        with ThreadPoolExecutor(1) as pool:
            (played,) = pool.submit(play_in_this_thread).result()
    finally:
        threading.stack_size(before)
    (dense,) = play(task, replace(network, noise_rank=0), "fused", written_out(network, batch))
    torch.testing.assert_close(played.returns, dense.returns, rtol=1e-4, atol=1e-4)


def test_inputs_that_are_too_many_for_the_stack_act_as_in_torch():
    network = Network("recurrent", 4099, 2, (3,), noise_rank=2)
    batch = random_batch(network, (4,))
    observations = 5 * key(4).normal(4, network.inputs)  # so that some meet the clip
    memory = key(5).normal(4, network.memory)
    mean, inverse = batch.observation_scaling[0]
    inputs = torch.cat([((observations - mean) * inverse).clip(-10, 10), memory], 1)
    actions = ops.act(
        network.kernel_source(tracks_moments=True),
        batch.genomes,
        batch.group_index,
        batch.observation_scaling,
        torch.tensor([[1.0, 1], [0, 0], [-9, -9], [9, 9]]),
        observations,
        torch.full((4,), Status.LIVE, dtype=torch.uint8),
        memory,
        torch.zeros(4, 2, network.inputs, dtype=torch.float64),
        batch.shared,
    )
    for member, genome in enumerate(written_out(network, batch).genomes):
        first, last = network.layers(genome)
        hidden = torch.tanh(inputs[member] @ first[:-1] + first[-1])
        torch.testing.assert_close(memory[member], hidden, rtol=0, atol=1e-4)
        torch.testing.assert_close(actions[member], hidden @ last[:-1] + last[-1])


def test_a_policy_is_a_whole_network():
    task = open_task("Pendulum-v1", {}, 3)
    network = network_for(task, "mlp", (4,), 2)
    batch = random_batch(network, (1,))
    policy = network.policy(
        task.info, DensePopulation(batch.shared), batch.observation_scaling[0].numpy(), {}
    )
    assert policy.controller == replace(network, noise_rank=0)
