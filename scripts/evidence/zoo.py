"""Copies each task's best network and best formula into policies/, and films the README's clip."""

import re
import tempfile
import textwrap
from pathlib import Path

from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont, ImageSequence

import neuroevo
from benchmarks.measure import command
from evidence.jobs import Job
from evidence.page import number, table
from evidence.records import Record
from neuroevo.controllers.policy_file import save_policy
from neuroevo.runs.folder import BEST

ZOO, CLIP = Path("policies"), Path("results/hopper.gif")
HEADING = """# Shipped policies

`neuroevo replay NAME` or `neuroevo.load("NAME")` runs one. `scripts/results` writes this folder.
Each is the best of its task's runs in [the results](../results/README.md), by its mean over the 100 episodes there.
A formula is *evolved* from scratch, *distilled* from a network, or *pruned* from a linear policy.

"""


def _ship(path: Path, job: Job, record: Record) -> bool:
    """Says whether the file changed. Without the run's folder, the file that is there stays."""
    made_with = f"neuroevo {job.teacher.command} --out teacher && " if job.teacher else ""
    made_with += (
        record["command"].replace(job.teacher.folder.as_posix(), "teacher")
        if job.teacher
        else record["command"]
    )
    notes = {
        "command": made_with,
        "score": record["mean"],
        "median_of_first_5": record["median_of_first_5"],
    }
    if not (job.folder / BEST).exists() or (
        path.exists() and notes.items() <= neuroevo.load(path).details.items()
    ):
        return False
    policy = neuroevo.load(job.folder)
    policy.details |= notes
    save_policy(policy, path)
    return True


def _film(name: str) -> None:
    """The gait, with its formulas beside it."""
    policy, frames = neuroevo.load(name), []
    lines: list[str] = []
    for action, formula in zip(policy.task.action_names, policy.formulas, strict=True):
        terms = re.sub(
            r" ([-+]) ", " \\1\u00a0", formula.replace(" * ", "*")
        )  # a sign stays with its term
        lines += [*textwrap.wrap(f"{action:5} = {terms}", 76, subsequent_indent=" " * 8), ""]
    font = ImageFont.truetype(findfont("DejaVu Sans Mono"), 12)
    lines.append(
        f"{policy.task.env}: return {number(policy.details['score'])} with {policy.nodes} nodes"
    )
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder, "gait.gif")
        command(
            "replay",
            name,
            "--video",
            video,
            "--episodes",
            1,
            "--max-episode-steps",
            640,
            "--width",
            280,
        )
        for frame in ImageSequence.Iterator(Image.open(video)):
            canvas = Image.new("RGB", (frame.width + 580, frame.height), "white")
            canvas.paste(frame.convert("RGB"))
            ImageDraw.Draw(canvas).text(
                (frame.width + 14, 10), "\n".join(lines), "#222", font, spacing=3
            )
            frames.append(canvas)
    palette = frames[0].quantize(64)
    first, *rest = (
        frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames[-70:]
    )
    first.save(CLIP, save_all=True, append_images=rest, duration=30, loop=0)


def write_zoo(jobs: list[Job], records: dict[str, Record]) -> None:
    finished = [job for job in jobs if job.group.startswith("scores/") and job.name in records]
    best = {
        job.group.split("/")[1] + "-formula" * (not job.group.endswith("network")): job
        for job in sorted(finished, key=lambda job: records[job.name]["mean"])
    }
    for name, job in best.items():
        changed = _ship(ZOO / f"{name}.safetensors", job, records[job.name])
        if name == "hopper-formula" and (changed or not CLIP.exists()):
            _film(name)
    policies = {
        path.stem: neuroevo.load(path)
        for path in sorted(ZOO.glob("*.safetensors"), key=lambda path: path.stem)
    }
    rows = [
        [
            f"`{name}`",
            each.details.get("origin", each.kind),
            number(each.details["score"]),
            f"`{each.details['command']}`",
        ]
        for name, each in policies.items()
    ]
    (ZOO / "README.md").write_text(
        HEADING + table(("Name", "Is", "Return", "Made with"), rows) + "\n"
    )
