"""Maps the gaits of Walker2d-v5 with pyribs, on neuroevo's simulator.

    pip install 'ribs[visualize]'
    python examples/pyribs_walker.py
    neuroevo replay walker.safetensors

A gait's cell is the share of time that each foot touches the floor. The search is CMA-MAE
(Fontaine and Nikolaidis, 2023), with diagonal covariances.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from ribs.archives import GridArchive
from ribs.emitters import EvolutionStrategyEmitter
from ribs.schedulers import Scheduler
from ribs.visualize import grid_archive_heatmap

import neuroevo

GENERATIONS = 500
EMITTERS = 4
MEMBERS_PER_EMITTER = 32
SIGMA = 0.05  # each parameter's first deviation
LOWEST_OBJECTIVE = -100.0  # a member must beat this to count as progress in an empty cell
FAILED_OBJECTIVE = -1e9  # ranks below every gait, whichever cells they are in
SEEDS = range(4)  # every gait has the same starts, so that old and new ones compare fairly
TEST_SEEDS = range(10**6, 10**6 + 32)  # of starts that the search never meets


def score(evaluator: neuroevo.Evaluator, members: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Objectives [members], foot contacts [members, 2], and the env steps that they took."""
    result = evaluator(members, seeds=SEEDS)
    # With the survival bonus in the objective, standing still is the easiest thing to learn.
    objectives = (result.returns - result.measures["survival_bonus"]).mean(1)
    contacts = result.measures["foot_contact"].mean(1)
    return objectives.cpu().numpy(), contacts.cpu().numpy(), int(result.lengths.sum())


def make_grid(parameters: int, seed: int, **options: float) -> GridArchive:
    shares = [(0, 1), (0, 1)]
    return GridArchive(solution_dim=parameters, dims=(20, 20), ranges=shares, seed=seed, **options)


def make_scheduler(center: np.ndarray, seed: int) -> Scheduler:
    # This archive only steers the search. Its cells' thresholds rise slowly, so it may replace a
    # gait with a worse one.
    archive = make_grid(len(center), seed, learning_rate=0.02, threshold_min=LOWEST_OBJECTIVE)
    emitters = [
        EvolutionStrategyEmitter(
            archive,
            x0=center,
            sigma0=SIGMA,
            es="sep_cma_es",
            ranker="imp",
            selection_rule="mu",
            restart_rule="basic",
            batch_size=MEMBERS_PER_EMITTER,
            seed=seed * EMITTERS + index,
        )
        for index in range(EMITTERS)
    ]
    return Scheduler(archive, emitters)


def find_gaits(
    evaluator: neuroevo.Evaluator, generations: int, seed: int
) -> tuple[GridArchive, int]:
    """Returns the map, and the env steps that it took."""
    center = evaluator.initial().cpu().numpy()

    # The normalizer learns from random policies once, and then stays fixed: after another update,
    # every archived genome would act differently from how it was scored.
    noise = np.random.default_rng(seed).normal(0, 0.1, (256, evaluator.parameters))
    warm_up = evaluator(center + noise)
    evaluator.update_normalizer(warm_up)
    env_steps = int(warm_up.lengths.sum())

    scheduler = make_scheduler(center, seed)
    gaits = make_grid(evaluator.parameters, seed)
    for generation in range(1, generations + 1):
        members = scheduler.ask()
        objectives, contacts, steps = score(evaluator, members)
        # A member whose simulation failed has a NaN objective, which pyribs refuses. It ranks last
        # in the search, and stays off the map.
        worked = np.isfinite(objectives)
        scheduler.tell(np.where(worked, objectives, FAILED_OBJECTIVE), np.nan_to_num(contacts))
        gaits.add(members[worked], objectives[worked], contacts[worked])

        env_steps += steps
        if generation % 50 == 0 or generation == generations:
            print(
                f"generation {generation}: {len(gaits)} of {gaits.cells} cells filled, "
                f"best objective {gaits.stats.obj_max:.1f}, {env_steps:,} env steps"
            )
    return gaits, env_steps


def save_heat_map(gaits: GridArchive, path: str) -> None:
    figure = Figure(figsize=(6, 4.8), layout="constrained")
    axes = figure.subplots()
    colorbar = {"label": "return without the survival bonus"}
    grid_archive_heatmap(gaits, axes, cmap="viridis", aspect="equal", cbar_kwargs=colorbar)
    axes.set_title("Gaits of Walker2d-v5")
    axes.set_xlabel("share of time that the right foot touches the floor")
    axes.set_ylabel("share of time that the left foot touches the floor")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Map a walker's gaits with pyribs.")
    parser.add_argument("--generations", type=int, default=GENERATIONS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default="walker.safetensors", help="file for the best gait")
    parser.add_argument("--heat-map", default="walker_gaits.png", help="file for the picture")
    args = parser.parse_args()

    with neuroevo.Evaluator("Walker2d-v5", policy="linear") as evaluator:
        gaits, _ = find_gaits(evaluator, args.generations, args.seed)
        best = gaits.best_elite["solution"]
        test_return = evaluator(best[None], seeds=TEST_SEEDS).returns.mean()
        evaluator.policy(best).save(args.out)
    save_heat_map(gaits, args.heat_map)

    print(f"the best gait has return {test_return:.1f} on fresh episodes, with the survival bonus")
    print(f"see {args.heat_map}, and watch it with: neuroevo replay {args.out}")


if __name__ == "__main__":
    main()
