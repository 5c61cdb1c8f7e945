"""Score, watch or film a saved policy."""

import contextlib
import sys
from typing import TYPE_CHECKING, Any

from neuroevo.cli.flags import Parser
from neuroevo.cli.output import print_formulas, print_json
from neuroevo.playback.settings import ReplaySettings
from neuroevo.settings.fields import fields_of
from neuroevo.system.console import counted, printable, table_text
from neuroevo.system.numbers import return_text
from neuroevo.system.resources import has_display

if TYPE_CHECKING:
    from neuroevo.playback.replay import Scores

MOST_LISTED_EPISODES = 20


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo replay POLICY [options]"
    parser.add_argument(
        "name",
        metavar="POLICY",
        help="a policy file, a run folder, a .txt file of formulas, or a name from `neuroevo list`",
    )
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    parser.add_settings("episodes", fields_of(ReplaySettings).values())


def _print_scores(scores: "Scores", first_seed: int) -> None:
    returns = scores.returns
    if len(returns) <= MOST_LISTED_EPISODES:
        print(f"{'seed':>6} {'return':>10} {'steps':>7}")
        for index, (total, length) in enumerate(zip(returns, scores.lengths, strict=True)):
            print(f"{first_seed + index:>6} {return_text(total):>10} {length:>7}")
    print(
        f"mean return {return_text(scores.mean)}, std {return_text(scores.std)}, "
        f"from {return_text(min(returns))} to {return_text(max(returns))}, "
        f"in {counted(len(returns), 'episode')}"
    )
    if scores.metrics:
        rows = [(printable(name), f"{value:.3g}") for name, value in scores.metrics.items()]
        print(table_text(rows))


def run(name: str, json: bool = False, **flags: Any) -> None:
    may_open_window = not json and sys.stdout.isatty() and has_display()
    settings = ReplaySettings(**flags).with_outputs_checked(may_open_window)
    from neuroevo.playback.replay import evaluate, open_policy

    with contextlib.redirect_stdout(sys.stderr):  # an env may print
        policy, task = open_policy(name, settings)
        scores = evaluate(policy, task, settings)
    if not json:
        print_formulas(policy)
        _print_scores(scores, settings.seed)
        return
    summary = {
        "env": task.info.env,
        "sim": scores.sim,
        "seed": settings.seed,
        "mean": scores.mean,
        "std": scores.std,
        "returns": scores.returns,
        "lengths": scores.lengths,
    }
    if scores.metrics:
        summary["figures"] = scores.metrics
    if policy.named_formulas:
        summary |= {"formulas": list(policy.named_formulas.values()), "nodes": policy.size}
    print_json(summary)
