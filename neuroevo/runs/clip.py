"""Films a run's best policy for the dashboards.

Another process draws, so that not even a crash there ends training.
"""

import subprocess
import sys
from pathlib import Path

from neuroevo.settings.config import Config
from neuroevo.settings.saved import named_code
from neuroevo.system.console import say, warn

CLIP = "clip.gif"
CLIP_STEPS = 500
CLIP_WIDTH = 320  # pixels
PATIENCE = 600  # seconds


def film_best(folder: Path, config: Config) -> Path | None:
    horizon = config.max_episode_steps
    say("filming the best policy ...")
    command = [sys.executable, "-m", "neuroevo", "replay", str(folder)]
    command += [f"--{name}={code}" for name, code in named_code(config, ("env", "policy")).items()]
    command += ["--video", str(folder / CLIP), "--episodes=1", f"--width={CLIP_WIDTH}"]
    command += [f"--max-episode-steps={min(horizon or CLIP_STEPS, CLIP_STEPS)}"]
    command += [f"--threads={config.threads}"]
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        warn(f"there is no clip: {error}")
        return None
    if result.returncode == 0:
        return folder / CLIP
    last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    cause = (
        last_line.removeprefix("error: ") or f"its process ended with status {result.returncode}"
    )
    warn(f"there is no clip: {cause}")
    return None
