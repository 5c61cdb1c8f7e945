"""Copies each task's best network and formula into policies/, and films the README's clip."""

import re
import tempfile
import textwrap
from pathlib import Path

import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont, ImageSequence

import neuroevo
from benchmarks.measure import command
from evidence.jobs import Job
from evidence.page import number, table
from evidence.records import Record
from neuroevo.controllers.controller import Policy
from neuroevo.runs.folder import BEST

ZOO = Path("policies")
CLIP = Path("results/hopper.gif")
ROBOT_CLIP = Path("results/robot.gif")
HEADING = """# Shipped policies

`neuroevo replay NAME` or `neuroevo.load("NAME")` runs one. `scripts/results` writes this folder.
Each is the best that its command has made, by the mean of 100 episodes as in \
[the results](../results/README.md).
A formula is *evolved* from scratch, *distilled* from a network, or *pruned* from a linear policy.

"""


def _made_with(job: Job) -> str:
    """The commands that make the job's policy, from any folder."""
    if not job.teacher:
        return f"neuroevo {job.command}"
    distillation = job.command.replace(job.teacher.folder.as_posix(), "teacher")
    return f"neuroevo {job.teacher.command} --out teacher && neuroevo {distillation}"


def _ship(path: Path, job: Job, record: Record) -> bool:
    """Says whether the file changed. A policy gives way only to a better one."""
    notes = {
        "command": _made_with(job),
        "score": record["mean"],
        "median_of_first_5": record["median_of_first_5"],
    }
    if not (job.folder / BEST).exists():
        return False
    policy = neuroevo.load(job.folder)
    if path.exists() and neuroevo.load(path).details["score"] >= record["mean"]:
        return False
    policy.details |= notes
    policy.save(path)
    return True


def _caption(policy: Policy) -> str:
    lines = []
    for action, formula in policy.named_formulas.items():
        # A no-break space keeps a sign with its term.
        terms = re.sub(r" ([-+]) ", " \\1\u00a0", formula.replace(" * ", "*"))
        lines += [*textwrap.wrap(f"{action:5} = {terms}", 76, subsequent_indent=" " * 8), ""]
    score = number(policy.details["score"])
    lines.append(f"{policy.task.env}: return {score} with {policy.size} nodes")
    return "\n".join(lines)


def _film(name: str) -> None:
    """The gait, with its formulas beside it."""
    caption = _caption(neuroevo.load(name))
    font = ImageFont.truetype(findfont("DejaVu Sans Mono"), 12)
    frames = []
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder, "gait.gif")
        sizes = ("--episodes=1", "--max-episode-steps=640", "--width=280")
        command("replay", name, "--video", video, *sizes)
        for frame in ImageSequence.Iterator(Image.open(video)):
            canvas = Image.new("RGB", (frame.width + 580, frame.height), "white")
            canvas.paste(frame.convert("RGB"))
            ImageDraw.Draw(canvas).text((frame.width + 14, 10), caption, "#222", font, spacing=3)
            frames.append(canvas)
    _save_clip(frames[-70:], CLIP, 30)


def _film_robots() -> None:
    """Three seconds of the quadruped on stairs, and of the humanoid beside it."""
    takes = (
        ("robot-rough", "--seed=0", "--env-args", "terrain=stairs", "command=[0.6, 0, 0]"),
        ("robot-humanoid", "--env-args", "command=[0.8, 0, 0]"),
    )
    films = []
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder, "walk.gif")
        sizes = ("--episodes=1", "--max-episode-steps=200", "--width=360")
        for take in takes:
            command("replay", *take, "--video", video, *sizes)
            film = Image.open(video)
            frames = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(film)]
            films.append(frames[len(frames) // 4 :])
    joined = [Image.fromarray(np.hstack(pair)) for pair in zip(*films, strict=True)]
    _save_clip(joined, ROBOT_CLIP, film.info["duration"])


def _save_clip(frames: list[Image.Image], path: Path, milliseconds: int) -> None:
    palette = frames[0].quantize(64)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(path, save_all=True, append_images=rest, duration=milliseconds, loop=0)


def _shipped_name(job: Job) -> str:
    _, task, kind = job.group.split("/")
    return task if kind == "network" else f"{task}-formula"


def _listed(path: Path) -> list[str]:
    policy = neuroevo.load(path)
    details = policy.details
    origin = details.get("origin", policy.kind)
    return [f"`{path.stem}`", origin, number(details["score"]), f"`{details['command']}`"]


def write_zoo(jobs: list[Job], records: dict[str, Record]) -> None:
    finished = [job for job in jobs if job.group.startswith("scores/") and job.name in records]
    finished.sort(key=lambda job: records[job.name]["mean"])
    best = {_shipped_name(job): job for job in finished}  # the last of each name stays
    has_new_robot = False
    for name, job in best.items():
        changed = _ship(ZOO / f"{name}.safetensors", job, records[job.name])
        if name == "hopper-formula" and (changed or not CLIP.exists()):
            _film(name)
        has_new_robot |= changed and name in ("robot-rough", "robot-humanoid")
    if has_new_robot:
        _film_robots()
    paths = sorted(ZOO.glob("*.safetensors"), key=lambda path: path.stem)
    listing = table(("Name", "Is", "Return", "Made with"), map(_listed, paths))
    (ZOO / "README.md").write_text(f"{HEADING}{listing}\n")
