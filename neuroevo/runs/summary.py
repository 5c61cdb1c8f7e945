"""summary.json: how a finished run ended, and what its best policy scores on fresh episodes."""

import json
from pathlib import Path
from typing import NotRequired, TypedDict

from neuroevo.runs.formats.container import MALFORMED
from neuroevo.runs.formats.schema import LayoutHeader
from neuroevo.system.console import counted, warn
from neuroevo.system.files import write_atomically
from neuroevo.system.numbers import return_text

SUMMARY = "summary.json"


class FinalScore(TypedDict):
    """The result of the final test. Without one, `test_episodes` is 0 and the rest are None."""

    test_return: float | None  # the mean over the episodes that did not fail
    test_std: float | None
    test_length: float | None
    test_episodes: int
    test_failed: int
    test_sim: str | None
    test_figures: NotRequired[dict[str, float]]  # see evaluation/metrics.py
    # The same episodes' mean in the simulator that trained, if the two simulators disagree.
    disagreeing_return: NotRequired[float | None]


class Summary(FinalScore):
    eval_return: float | None  # the best policy's validation return, by which it was chosen
    best_generation: int | None
    best_algo: NotRequired[str | None]  # which made the best policy
    generation: int
    env_steps: int
    seconds: float
    stop_reason: str
    archive: NotRequired[dict[str, float]]  # the metrics of one that was scored again
    archive_layout: NotRequired[LayoutHeader]  # which those depend on


UNTESTED = FinalScore(
    test_return=None, test_std=None, test_length=None, test_episodes=0, test_failed=0, test_sim=None
)


def write_summary(folder: Path, summary: Summary) -> None:
    text = json.dumps(summary, indent=2, allow_nan=False)
    write_atomically(folder / SUMMARY, f"{text}\n".encode())


def read_summary(folder: Path, generation: int) -> Summary | None:
    """Reads summary.json. Returns None unless the run wrote one at this generation."""
    if not (folder / SUMMARY).exists():
        return None
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        if summary["test_return"] is not None:
            summary["test_return"] = float(summary["test_return"])
        summary["test_episodes"] = int(summary["test_episodes"])
        return summary if summary["generation"] == generation else None
    except MALFORMED:
        warn(f"passing over {folder / SUMMARY}, which is damaged")
        return None


def scalars_of(score: Summary) -> dict[str, float]:
    """Returns the numbers of a test that the dashboards get."""
    basic = {
        "return": score["test_return"],
        "std": score["test_std"],
        "length": score["test_length"],
    }
    scalars = basic | score.get("test_figures", {}) | score.get("archive", {})
    return {f"test_{name}": value for name, value in scalars.items() if value is not None}


def caveats_of(score: FinalScore) -> list[str]:
    """Lists what a table that shows this test return must say beside it."""
    caveats = []
    if "disagreeing_return" in score:
        caveats.append("the simulators disagree")
    if score.get("test_failed"):
        caveats.append(f"{score['test_failed']} of {score['test_episodes']} test episodes failed")
    return caveats


def score_text(score: FinalScore) -> str:
    """Describes the final test in a line, which is empty if there was no test."""
    if score["test_return"] is None or score["test_std"] is None:
        return ""
    episodes = counted(score["test_episodes"] - score["test_failed"], "new episode")
    return (
        f"test return {return_text(score['test_return'])} (std {return_text(score['test_std'])}) "
        f"on {episodes}, simulator {score['test_sim']}"
    )
