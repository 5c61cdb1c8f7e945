"""The files of a run's policies: the best, the last, and for formulas the front."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, TypedDict

import msgspec

from neuroevo.runs.folder import BEST, LAST
from neuroevo.runs.formats.container import MALFORMED
from neuroevo.runs.formats.schema import Arrays, PolicyHeader, Stored
from neuroevo.system.console import warn
from neuroevo.system.files import write_atomically

FRONT = "front.json"


class RecordedPolicy(Protocol):
    """What a run's folder and dashboards need of a policy."""

    details: dict[str, Any]

    @property
    def size(self) -> int: ...

    @property
    def named_formulas(self) -> dict[str, str]: ...

    def arrays(self) -> Arrays: ...

    def stored(self) -> Stored[PolicyHeader]: ...

    def save(self, path: Path) -> Path: ...


class FrontEntry(TypedDict):
    """A line of front.json."""

    nodes: int
    eval_return: float
    policy: str  # its file
    formulas: list[str]


def save_policies(folder: Path, front: Sequence[RecordedPolicy], last: RecordedPolicy) -> None:
    """Saves the last policy, the best and for formulas the `front`, which has the best last."""
    last.save(folder / LAST)
    if not front:
        return
    front[-1].save(folder / BEST)
    if front[-1].named_formulas:
        _save_front(folder, front)


def _save_front(folder: Path, front: Sequence[RecordedPolicy]) -> None:
    """Writes a file for each policy of the front, named by its origin, and front.json."""
    (folder / "front").mkdir(exist_ok=True)
    listing = []
    files = {}
    for policy in front:
        details = policy.details
        name = f"front/{policy.size}-nodes-{details['generation']}-{details['island']}.safetensors"
        files[folder / name] = policy
        listing.append(
            {
                "nodes": policy.size,
                "eval_return": details["eval_return"],
                "policy": name,
                "formulas": list(policy.named_formulas.values()),
            }
        )
    content = json.dumps(listing, indent=2).encode()
    is_unchanged = (folder / FRONT).exists() and (folder / FRONT).read_bytes() == content
    for file, policy in files.items():
        if not is_unchanged or not file.exists():  # a resume may have scored it again
            policy.save(file)
    write_atomically(folder / FRONT, content)
    for stale in set(folder.glob("front/*-nodes-*-*.safetensors")) - files.keys():
        stale.unlink()


def read_front(folder: Path) -> list[FrontEntry]:
    """Reads front.json. The list is empty if the run has none."""
    if not (folder / FRONT).exists():
        return []
    try:
        return msgspec.convert(json.loads((folder / FRONT).read_bytes()), list[FrontEntry])
    except MALFORMED:
        warn(f"passing over {folder / FRONT}, which is damaged")
        return []
