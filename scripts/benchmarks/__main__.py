import argparse
import json
from pathlib import Path

from benchmarks import (
    archives,
    classic,
    equations,
    feynman,
    interfaces,
    islands,
    kernels,
    large_networks,
    mujoco_tasks,
    parallel,
    peers,
    ppo,
    real_robots,
    reports,
    robots,
    trees,
    walkers,
)
from benchmarks.measure import machine, rounded

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        classic.pgpe,
        classic.gp,
        classic.solve,
        classic.workers,
        classic.scaling,
        classic.scores,
        equations.reactor,
        equations.first_generation,
        equations.baselines,
        mujoco_tasks.lockstep,
        mujoco_tasks.brax,
        mujoco_tasks.mjx,
        mujoco_tasks.warp,
        mujoco_tasks.fused,
        mujoco_tasks.controllers,
        mujoco_tasks.budgets,
        ppo.ppo_rate,
        ppo.ppo_sb3,
        ppo.ppo_memory,
        robots.robots,
        robots.robot_errors,
        real_robots.real_robots,
        real_robots.real_robot_errors,
        real_robots.real_robot_ptxas,
        real_robots.rough_ground,
        real_robots.grips,
        walkers.standing,
        walkers.cortex_m4,
        archives.gaits,
        archives.trade_off,
        archives.archive_rate,
        archives.archive_size,
        kernels.ptxas,
        kernels.low_rank,
        large_networks.low_rank_training,
        large_networks.million,
        islands.generation_calls,
        islands.many_islands,
        interfaces.evaluator,
        interfaces.vector_env,
        interfaces.module,
        parallel.ranks,
        parallel.loggers,
        trees.gpops,
        trees.strategies,
        trees.tree_calls,
        trees.generation,
        trees.regression,
        feynman.feynman,
        reports.compare,
        reports.sweep,
        peers.evosax,
        peers.kozax,
        peers.evotorch,
        peers.operon,
    )
}


def main() -> None:
    listing = "\n".join(
        f"  {name:<19}{str(benchmark.__doc__).splitlines()[0]}"
        for name, benchmark in BENCHMARKS.items()
    )
    parser = argparse.ArgumentParser(
        "scripts/benchmark", epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="benchmarks to run; all if none is named"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, help="also add the figures to this JSON file")
    arguments = parser.parse_args()
    unknown = set(arguments.names) - BENCHMARKS.keys()
    if unknown:
        parser.error(f"unknown benchmark {min(unknown)}; choose from {', '.join(BENCHMARKS)}")
    for name in arguments.names or BENCHMARKS:
        figures = rounded(BENCHMARKS[name](arguments.device))
        print(json.dumps({name: figures}), flush=True)
        if arguments.out:
            results = json.loads(arguments.out.read_text()) if arguments.out.exists() else {}
            results[name] = {"figures": figures, "device": arguments.device, "machine": machine()}
            arguments.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
