"""Evolves a linear policy for Swimmer-v5 with pycma, on neuroevo's simulator.

pip install cma
python examples/pycma_swimmer.py
neuroevo replay swimmer.safetensors
"""

import argparse

import cma
import numpy as np

import neuroevo

SIGMA = 0.5  # each parameter's first deviation
EPISODES = 2  # per member per generation
TEST_SEEDS = range(10**6, 10**6 + 32)  # of starts that the search never meets


def main() -> None:
    parser = argparse.ArgumentParser(description="Evolve a swimmer with pycma.")
    parser.add_argument("--generations", type=int, default=60)
    parser.add_argument("--population", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default="swimmer.safetensors", help="file for the best policy")
    args = parser.parse_args()

    with neuroevo.Evaluator("Swimmer-v5", policy="linear", normalize=False) as evaluator:
        options = {
            "popsize": args.population,
            "seed": args.seed + 1,  # to pycma, 0 means a seed from the clock
            "verbose": -9,  # no messages and no log files
        }
        search = cma.CMAEvolutionStrategy(evaluator.initial().tolist(), SIGMA, options)
        env_steps = 0

        for generation in range(1, args.generations + 1):
            members = search.ask()
            # All members share the same starts, and each generation has new ones.
            seeds = range(generation * EPISODES, (generation + 1) * EPISODES)
            result = evaluator(np.array(members), seeds=seeds)
            costs = -result.fitness  # pycma minimizes; a member that failed costs infinity
            search.tell(members, costs.tolist())

            env_steps += int(result.lengths.sum())
            if generation % 10 == 0:
                print(f"generation {generation}: best return {-costs.min():.1f}")

        # The mean is pycma's best guess; the best single member was partly lucky in its starts.
        best = search.result.xfavorite
        test_return = evaluator(best[None], seeds=TEST_SEEDS).returns.mean()
        evaluator.policy(best).save(args.out)

    print(f"return {test_return:.1f} on fresh episodes, after {env_steps:,} env steps")
    print(f"watch it with: neuroevo replay {args.out}")


if __name__ == "__main__":
    main()
