"""What a replay can be asked for."""

from dataclasses import dataclass, replace
from typing import Any, Self

from neuroevo.settings.fields import Settings, option
from neuroevo.settings.groups import MOST_STEPS, SIMULATOR_CHOICES, require_device_name
from neuroevo.system.files import output_path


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
    entry: int | None = option(
        None, "which entry of a run's archive, and not its best policy", low=0
    )
    episodes: int = option(10, "episodes to run", low=1, high=10**7)
    seed: int = option(0, "episode i starts from seed + i", low=0, high=2**62)
    sim: str | None = option(
        None,
        "simulator; by default stock Gymnasium, or else the task's own",
        choices=SIMULATOR_CHOICES,
    )
    device: str = option("cpu", "where to compute: cpu, cuda or cuda:N", "DEVICE")
    threads: int = option(
        0, "the most CPU threads or worker processes to use; 0 for every core", low=0, high=4096
    )

    window: bool | None = option(
        None, "watch in a window; by default, at a terminal that has a display"
    )
    video: str | None = option(None, "write an .mp4 or .gif file", "FILE")
    video_episodes: int = option(1, "episodes in the video", low=1)
    width: int = option(480, "width of MuJoCo's pictures, in pixels", low=16, high=4096)
    trajectories: str | None = option(None, "write every step to an .npz file", "FILE")
    plot: str | None = option(
        None, "draw observations, actions and reward against time: .png, .svg or .pdf", "FILE"
    )

    def check(self) -> None:
        require_device_name(self.device)

    def with_outputs_checked(self, may_open_window: bool) -> Self:
        """Checks that the files can be written, and settles whether to try a window.

        Afterwards `window` is None only to have one if the task and the display allow it.
        """
        video = self.video
        trajectories = self.trajectories
        if video is not None:
            video = str(output_path(video, (".mp4", ".gif")))
        if trajectories is not None:
            trajectories = str(output_path(trajectories, (".npz",)))
        plot = self.plot
        if plot is not None:
            plot = str(output_path(plot, (".png", ".svg", ".pdf")))
        window = self.window
        if window is None and (video or trajectories or plot or self.sim or not may_open_window):
            window = False
        return replace(self, video=video, trajectories=trajectories, plot=plot, window=window)

    @property
    def allows_window(self) -> bool:
        return self.window is not False
