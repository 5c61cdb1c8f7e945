"""Score, watch or film a saved policy."""

import contextlib
import math
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from neuroevo.cli.flags import Parser
from neuroevo.cli.output import print_formulas, print_json, print_table
from neuroevo.playback.viewing import Viewing
from neuroevo.settings.config import MOST_STEPS, SIMULATOR_CHOICES, require_device_name
from neuroevo.settings.fields import Settings, fields_of, option
from neuroevo.system.console import counted, printable, warn
from neuroevo.system.files import output_path
from neuroevo.system.numbers import return_text
from neuroevo.system.resources import has_display

if TYPE_CHECKING:
    from neuroevo.playback.replay import Scores

MOST_LISTED_EPISODES = 20


@dataclass(frozen=True)
class ReplaySettings(Settings):
    env: str | None = option(None, "another task than the policy's own", "ENV")
    env_args: dict[str, Any] = option({}, "changes to the env's arguments", "KEY=VALUE")
    max_episode_steps: int | None = option(
        None, "steps after which an episode ends", low=1, high=MOST_STEPS
    )
    policy: str | None = option(
        None, "what makes the module, for the weights of a torch module", "MODULE:FACTORY"
    )
    episodes: int = option(10, "episodes to play", low=1, high=10**7)
    seed: int = option(0, "episode i starts from seed + i", low=0, high=2**62)
    sim: str | None = option(
        None,
        "simulator; by default stock Gymnasium, or else the task's own",
        choices=SIMULATOR_CHOICES,
    )
    device: str = option("cpu", "where to compute: cpu, cuda or cuda:N", "DEVICE")

    window: bool | None = option(
        None, "watch in a window; by default, at a terminal that has a display"
    )
    video: str | None = option(None, "write an .mp4 or .gif file", "FILE")
    video_episodes: int = option(1, "episodes in the video", low=1)
    width: int = option(480, "width of MuJoCo's pictures, in pixels", low=16, high=4096)
    trajectories: str | None = option(None, "write every step to an .npz file", "FILE")

    def check(self) -> None:
        require_device_name(self.device)


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo replay POLICY [options]"
    parser.add_argument(
        "name",
        metavar="POLICY",
        help="a policy file, a run folder, a .txt file of formulas, or a name from `neuroevo list`",
    )
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    parser.add_settings("episodes", fields_of(ReplaySettings).values())


def _viewing(settings: ReplaySettings, json: bool) -> Viewing:
    video = None
    trajectories = None
    if settings.video is not None:
        video = output_path(settings.video, (".mp4", ".gif"))
    if settings.trajectories is not None:
        trajectories = output_path(settings.trajectories, (".npz",))
    window = settings.window
    can_watch = sys.stdout.isatty() and has_display()
    wants_other_output = json or video or trajectories or settings.sim
    if window is None and (wants_other_output or not can_watch):
        window = False
    return Viewing(video, settings.video_episodes, settings.width, window, trajectories)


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
    if scores.figures:
        print_table([(printable(name), f"{value:.3g}") for name, value in scores.figures.items()])


def run(name: str, json: bool = False, **flags: Any) -> None:
    settings = ReplaySettings(**flags)
    viewing = _viewing(settings, json)
    from neuroevo.playback.replay import open_policy, replay

    with contextlib.redirect_stdout(sys.stderr):  # an env may print
        policy, task = open_policy(
            name, settings.policy, settings.env, settings.env_args, settings.max_episode_steps
        )
        scores = replay(
            policy, task, settings.episodes, settings.seed, settings.sim, settings.device, viewing
        )
    failed = sum(map(math.isnan, scores.returns))
    if failed:
        warn(
            f"{failed} of the episodes met a NaN, an infinity or a simulator error, "
            "and have no return"
        )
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
    if scores.figures:
        summary["figures"] = scores.figures
    if policy.named_formulas:
        summary |= {"formulas": list(policy.named_formulas.values()), "nodes": policy.size}
    print_json(summary)
