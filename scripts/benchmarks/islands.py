"""What many islands cost beyond their episodes."""

import contextlib
from typing import Any

from benchmarks.host_calls import HostCalls, counting
from benchmarks.measure import Figures, Pair, history, median_pair

BATCHED = ("pgpe", "openes", "ars", "snes", "sep-cmaes", "ga", "gp")


def calls_of_a_generation(env: str, **settings: Any) -> HostCalls:
    """Of the third generation, which neither evaluates nor migrates, with its logging."""
    with contextlib.ExitStack() as stack:
        counts = []

        def count_the_third(row: dict[str, Any]) -> None:
            if row["generation"] == 2:
                counts.append(stack.enter_context(counting()))
            if row["generation"] == 3:
                stack.close()

        history(env, generations=4, eval_every=4, callbacks=count_the_third, **settings)
    return counts[0]()


def generation_calls(device: str) -> Figures:
    """Operators, waits and bytes to the host in a Pendulum generation of 1 and of 256 islands."""
    return {
        f"{algo}, {islands}": calls_of_a_generation(
            "Pendulum-v1", algo=algo, islands=islands, population=16, device=device
        )._asdict()
        for algo in BATCHED
        for islands in (1, 256)
    }


def _seconds_a_generation(algo: str, islands: int, device: str) -> float:
    """Over two whole intervals of migration, with their evaluations and checkpoints."""
    rows = history(
        "Pendulum-v1",
        algo=algo,
        islands=islands,
        population=4096 // islands,
        generations=61,
        device=device,
    )
    return (rows[59]["seconds"] - rows[19]["seconds"]) / 40


def many_islands(device: str) -> Figures:
    """Time on Pendulum for 4,096 members as 256 islands, against the same members as one."""
    figures = {}
    for algo in ("pgpe", "gp"):
        pairs = [
            Pair(_seconds_a_generation(algo, 256, device), _seconds_a_generation(algo, 1, device))
            for _ in range(3)
        ]
        figures[algo] = median_pair(pairs).figures("one", ours="256 islands")
    return figures
