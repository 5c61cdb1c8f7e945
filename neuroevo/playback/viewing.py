"""What a replay shows or saves beside its scores."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Viewing:
    video: Path | None
    video_episodes: int
    width: int
    window: bool | None  # None to have one if the task and the display allow it
    trajectories: Path | None

    def __bool__(self) -> bool:
        return bool(self.video or self.trajectories or self.window is not False)
