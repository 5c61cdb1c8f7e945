"""The PyTorch operators, one per kernel. Shapes are written beside each `Arguments` in cuda/.

A `specialization` is the text that fixes a kernel's shapes, controller and task.
"""

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel, defines

Trees = tuple[Tensor, Tensor, Tensor]  # kinds, values and sizes, each [trees, capacity]

# By the pairs of draws in one item of work.
_NOISE = {pairs: Kernel("noise", defines(vectors=2, pairs=pairs)) for pairs in (1, 64)}


def _empty_trees(like: Tensor, count: int, capacity: int) -> Trees:
    kinds = launcher.uninitialized(like, count, capacity, dtype=torch.uint8)
    values = launcher.uninitialized(like, count, capacity, dtype=torch.float32)
    sizes = launcher.uninitialized(like, count, capacity, dtype=torch.int16)
    return kinds, values, sizes


@operator("(Tensor like, int size, int key, bool normal) -> Tensor")
def noise(like: Tensor, size: int, key: int, normal: bool) -> Tensor:
    values = launcher.uninitialized(like, size)
    pairs = 1 if launcher.uses_cuda(like.device) else 64
    launch(
        _NOISE[pairs],
        -(-size // (2 * pairs)),
        100 * pairs,
        values=values,
        size=size,
        key=key,
        normal=normal,
    )
    return values


@operator(
    "(str specialization, Tensor functions, Tensor shares, Tensor variables, int count, "
    "int capacity, int key, int min_depth, int max_depth, float full_share, float leaf_share, "
    "float constant_share, float constant_range) -> (Tensor, Tensor, Tensor)"
)
def tree_grow(
    specialization: str,
    functions: Tensor,
    shares: Tensor,
    variables: Tensor,
    count: int,
    capacity: int,
    key: int,
    min_depth: int,
    max_depth: int,
    full_share: float,
    leaf_share: float,
    constant_share: float,
    constant_range: float,
) -> Trees:
    kinds, values, sizes = _empty_trees(functions, count, capacity)
    launch(
        Kernel("tree_grow", specialization),
        count,
        200 * min(capacity, 2**max_depth),
        kinds=kinds,
        values=values,
        sizes=sizes,
        functions=functions,
        shares=shares,
        variables=variables,
        key=key,
        capacity=capacity,
        function_count=len(functions),
        variable_count=len(variables),
        min_depth=min_depth,
        max_depth=max_depth,
        full_share=full_share,
        leaf_share=leaf_share,
        constant_share=constant_share,
        constant_range=constant_range,
    )
    return kinds, values, sizes


@operator(
    "(Tensor kinds, Tensor values, Tensor sizes, Tensor donor_kinds, Tensor donor_values, "
    "Tensor donor_sizes, Tensor picks) -> (Tensor, Tensor, Tensor)"
)
def tree_exchange(
    kinds: Tensor,
    values: Tensor,
    sizes: Tensor,
    donor_kinds: Tensor,
    donor_values: Tensor,
    donor_sizes: Tensor,
    picks: Tensor,
) -> Trees:
    capacity = kinds.shape[-1]
    child_kinds, child_values, child_sizes = _empty_trees(kinds, len(picks), capacity)
    launch(
        Kernel("tree_exchange"),
        len(picks),
        10 * capacity,
        kinds=kinds,
        values=values,
        sizes=sizes,
        picks=picks,
        donor_kinds=donor_kinds,
        donor_values=donor_values,
        donor_sizes=donor_sizes,
        child_kinds=child_kinds,
        child_values=child_values,
        child_sizes=child_sizes,
        capacity=capacity,
        donor_capacity=donor_kinds.shape[-1],
    )
    return child_kinds, child_values, child_sizes


@operator("(str specialization, Tensor kinds, Tensor values, Tensor sizes) -> Tensor")
def tree_lower(specialization: str, kinds: Tensor, values: Tensor, sizes: Tensor) -> Tensor:
    count, capacity = kinds.shape
    programs = launcher.uninitialized(kinds, count, capacity + 1, 2, dtype=torch.int32)
    launch(
        Kernel("tree_lower", specialization),
        count,
        30 * capacity,
        kinds=kinds,
        values=values,
        sizes=sizes,
        programs=programs,
        capacity=capacity,
        plans=launcher.uninitialized(kinds, count, capacity, dtype=torch.int32),
    )
    return programs


@operator(
    "(str specialization, Tensor genomes, Tensor groups, Tensor normalizers, Tensor bounds, "
    "Tensor observations, Tensor(a!) status, Tensor(b!) memory, Tensor(c!) moments) -> Tensor"
)
def act(
    specialization: str,
    genomes: Tensor,
    groups: Tensor,
    normalizers: Tensor,
    bounds: Tensor,
    observations: Tensor,
    status: Tensor,
    memory: Tensor,
    moments: Tensor,
) -> Tensor:
    worlds = len(observations)
    actions = launcher.uninitialized(genomes, worlds, bounds.shape[1])
    launch(
        Kernel("act", specialization),
        worlds,
        genomes.shape[1] // 2 + 4 * observations.shape[1],
        genomes=genomes,
        groups=groups,
        normalizers=normalizers,
        bounds=bounds,
        observations=observations,
        status=status,
        memory=memory,
        moments=moments,
        actions=actions,
        episodes=worlds // len(genomes),
    )
    return actions


@operator("(str specialization, Tensor weights, Tensor inputs, int width) -> Tensor")
def dense(specialization: str, weights: Tensor, inputs: Tensor, width: int) -> Tensor:
    """From [members, rows, inputs] to [members, rows, width]."""
    members, rows, _ = inputs.shape
    outputs = launcher.uninitialized(weights, members, rows, width)
    launch(
        Kernel("dense", specialization),
        members * rows,
        weights.shape[1] // 2 + 1,
        weights=weights,
        inputs=inputs,
        outputs=outputs,
        rows_per_member=rows,
    )
    return outputs


@operator(
    "(str specialization, Tensor programs, Tensor columns, Tensor targets, int rows, int chunk, "
    "int team, int sums) -> (Tensor, Tensor)"
)
def tree_data(
    specialization: str,
    programs: Tensor,
    columns: Tensor,
    targets: Tensor,
    rows: int,
    chunk: int,
    team: int,
    sums: int,
) -> tuple[Tensor, Tensor]:
    """Predictions if `sums` is 0, and otherwise that many sums for each tree and chunk."""
    trees, length, _ = programs.shape
    padded = columns.shape[1]
    chunks = -(-padded // chunk)
    predictions = launcher.uninitialized(columns, trees, 0 if sums else padded)
    totals = launcher.uninitialized(columns, trees, chunks, sums, dtype=torch.float64)
    launch(
        Kernel("tree_data", specialization),
        trees * chunks * team,
        length * (4 + min(chunk, padded) // 4),
        programs=programs,
        columns=columns,
        targets=targets,
        predictions=predictions,
        sums=totals,
        trees=trees,
        rows=rows,
        padded=padded,
        chunk=chunk,
        length=length,
        outputs=max(1, len(targets)),
    )
    return predictions, totals


@operator("(Tensor signals, Tensor(a!) status, Tensor(b!) live, Tensor(c!) totals) -> ()")
def tally(signals: Tensor, status: Tensor, live: Tensor, totals: Tensor) -> None:
    worlds, width = signals.shape
    launch(
        Kernel("tally"),
        worlds,
        10,
        signals=signals,
        status=status,
        live=live,
        totals=totals,
        width=width,
    )


@operator(
    "(str specialization, Tensor genomes, Tensor groups, Tensor normalizers, Tensor bounds, "
    "Tensor starts, int horizon, int tracked, int measure_width, bool wants_finals, int step_cost, "
    "int grain) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)
def rollout(
    specialization: str,
    genomes: Tensor,
    groups: Tensor,
    normalizers: Tensor,
    bounds: Tensor,
    starts: Tensor,
    horizon: int,
    tracked: int,
    measure_width: int,
    wants_finals: bool,
    step_cost: int,
    grain: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Returns, lengths, sums of measures, moments of `tracked` inputs, and final observations."""
    members, genes = genomes.shape
    episodes = starts.shape[1]
    final_width = normalizers.shape[2] if wants_finals else 0
    returns = launcher.uninitialized(genomes, members, episodes, dtype=torch.float64)
    lengths = launcher.uninitialized(genomes, members, episodes, dtype=torch.int32)
    measures = launcher.uninitialized(
        genomes, members, episodes, measure_width, dtype=torch.float64
    )
    moments = launcher.uninitialized(genomes, members, episodes, 2, tracked, dtype=torch.float64)
    finals = launcher.uninitialized(genomes, members, episodes, final_width)
    launch(
        Kernel("rollout", specialization),
        members * episodes,
        horizon * (step_cost + genes),
        grain,
        genomes=genomes,
        groups=groups,
        normalizers=normalizers,
        bounds=bounds,
        starts=starts,
        returns=returns,
        lengths=lengths,
        measures=measures,
        moments=moments,
        finals=finals,
        wants_finals=wants_finals,
        episodes=episodes,
        horizon=horizon,
    )
    return returns, lengths, measures, moments, finals


@operator(
    "(str specialization, Tensor(a!) states, Tensor actions, Tensor commands, int inputs, "
    "int measure_width, int step_cost) -> (Tensor, Tensor, Tensor, Tensor)"
)
def transition(
    specialization: str,
    states: Tensor,
    actions: Tensor,
    commands: Tensor,
    inputs: int,
    measure_width: int,
    step_cost: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Steps the states in place. Gives observations, rewards, endings and measures."""
    worlds = len(states)
    observations = launcher.uninitialized(states, worlds, inputs)
    rewards = launcher.uninitialized(states, worlds)
    terminated = launcher.uninitialized(states, worlds, dtype=torch.bool)
    measures = launcher.uninitialized(states, worlds, measure_width)
    shape = defines(inputs=inputs, actions=actions.shape[1])
    launch(
        Kernel("transition", shape + specialization),
        worlds,
        step_cost,
        states=states,
        actions=actions,
        commands=commands,
        observations=observations,
        rewards=rewards,
        terminated=terminated,
        measures=measures,
    )
    return observations, rewards, terminated, measures
