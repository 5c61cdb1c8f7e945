"""What a caller asks of a run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from neuroevo.distillation.teachers import Act
from neuroevo.settings.config import Config
from neuroevo.settings.layers import Layer
from neuroevo.tasks.makers import EnvFactory


@dataclass(frozen=True)
class OwnObjects:
    """What the caller passed as Python objects. Each replaces its name in the settings."""

    env: EnvFactory | None = None
    module: torch.nn.Module | None = None
    algorithm: Any = None  # a class
    teacher: Act | None = None


@dataclass(frozen=True)
class Request:
    path: Path | None  # None for a new folder under runs/
    objects: OwnObjects
    quiet: bool
    config: Config | None = None  # None to resume the run at `path`
    changes: Layer = field(default_factory=dict)  # to a resumed run's settings
