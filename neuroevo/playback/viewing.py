"""What a replay shows or saves beside its scores."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Viewing:
    """The outputs that a replay is asked for. It is true if there are any."""

    video: Path | None
    video_episodes: int  # how many of the first episodes the video shows
    width: int  # of MuJoCo's pictures, in pixels
    window: bool | None  # None to have one if the task and the display allow it
    trajectories: Path | None

    @property
    def allows_window(self) -> bool:
        return self.window is not False

    def __bool__(self) -> bool:
        return bool(self.video or self.trajectories or self.allows_window)
