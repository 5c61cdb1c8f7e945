"""fingerprint.json: digests of the user's code and files behind a run, which settings only name.

| Key | Covers |
|---|---|
| `env` | the env's code, the files in its arguments, and its model |
| `algo`, `policy` | the code of the user's algorithm, and the layers of the user's torch module |
| `start` | what the search began from: the module's weights, the `--init` policy or the teacher |
| `edits` | the settings that were edited before a resume, with the generation |

A key is absent where there is nothing to cover. A run that was resumed with other code has each
digest that it has had, joined by `+`, so it matches no run that had only one of them.
"""

import json
from pathlib import Path

from neuroevo.errors import UserError
from neuroevo.system.files import write_atomically

FINGERPRINT = "fingerprint.json"

Fingerprint = dict[str, str]


def write_fingerprint(folder: Path, fingerprint: Fingerprint) -> None:
    write_atomically(folder / FINGERPRINT, f"{json.dumps(fingerprint, indent=2)}\n".encode())


def read_fingerprint(folder: Path) -> Fingerprint | None:
    """Returns None for a run that has none, as those of formats 1 and 2 do not."""
    path = folder / FINGERPRINT
    if not path.exists():
        return None
    try:
        return {key: str(digest) for key, digest in json.loads(path.read_bytes()).items()}
    except (ValueError, AttributeError):
        raise UserError(f"{path} is damaged; delete it, and the run's code is unknown") from None


def extend_fingerprint(saved: Fingerprint, current: Fingerprint) -> Fingerprint:
    """Adds to a resumed run's fingerprint each digest that differs from its latest."""
    latest = {key: digests.rpartition("+")[2] for key, digests in saved.items()}
    changed = {key: digest for key, digest in current.items() if digest != latest.get(key, "")}
    return saved | {key: f"{saved.get(key, '')}+{digest}" for key, digest in changed.items()}
