"""Films a run's best policy for the dashboards. Another process draws, so not even a crash there ends training."""

import subprocess
import sys
from pathlib import Path

from neuroevo.system.console import say, warn

CLIP = "clip.gif"
CLIP_STEPS, CLIP_WIDTH, PATIENCE = 500, 320, 600  # the last in seconds


def film_best(folder: Path, horizon: int | None) -> Path | None:
    say("filming the best policy ...")
    command = [
        sys.executable,
        "-m",
        "neuroevo",
        "replay",
        str(folder),
        "--video",
        str(folder / CLIP),
        "--episodes=1",
    ]
    command += [
        f"--max-episode-steps={min(horizon or CLIP_STEPS, CLIP_STEPS)}",
        f"--width={CLIP_WIDTH}",
    ]
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE
        )
        if result.returncode == 0:
            return folder / CLIP
        cause = (
            result.stderr.decode(errors="replace")
            .strip()
            .rpartition("\n")[2]
            .removeprefix("error: ")
        )
        warn(f"there is no clip: {cause or f'its process ended with status {result.returncode}'}")
    except (OSError, subprocess.TimeoutExpired) as error:
        warn(f"there is no clip: {error}")
    return None
