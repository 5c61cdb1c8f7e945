import argparse
import json
from pathlib import Path

from benchmarks import classic, mujoco_tasks, parallel, trees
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
        mujoco_tasks.lockstep,
        mujoco_tasks.brax,
        mujoco_tasks.mjx,
        mujoco_tasks.warp,
        mujoco_tasks.fused,
        mujoco_tasks.controllers,
        mujoco_tasks.budgets,
        parallel.ranks,
        parallel.loggers,
        trees.gpops,
        trees.strategies,
        trees.generation,
        trees.regression,
    )
}


def main() -> None:
    listing = "\n".join(f"  {name:<12}{benchmark.__doc__}" for name, benchmark in BENCHMARKS.items())
    parser = argparse.ArgumentParser("scripts/benchmark", epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="benchmarks to run; all if none is named")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, help="also write the figures to this JSON file")
    arguments = parser.parse_args()
    for name in set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"unknown benchmark {name}; choose from {', '.join(BENCHMARKS)}")
    results = {"machine": rounded(machine()), "device": arguments.device}
    for name in arguments.names or BENCHMARKS:
        results[name] = rounded(BENCHMARKS[name](arguments.device))
        print(json.dumps({name: results[name]}), flush=True)
        if arguments.out:
            arguments.out.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
