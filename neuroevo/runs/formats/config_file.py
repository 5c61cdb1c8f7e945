"""A run's config.toml, and the config files that users write."""

from pathlib import Path
from typing import Any

import tomli_w

from neuroevo.runs.formats import schema
from neuroevo.runs.formats.migrations import migrated
from neuroevo.runs.formats.schema import Stored
from neuroevo.settings.config import Config
from neuroevo.settings.layers import Layer, read_layer, read_toml
from neuroevo.system.files import PathLike
from neuroevo.system.resources import shipped_file


def _read_versioned(values: dict[str, Any]) -> Layer:
    version = values.pop("format_version", 1)  # a file that a user wrote may be of any age
    return read_layer(migrated("config", version, Stored({}, values)).header)


def read_config(path: Path) -> Layer:
    return read_toml(path, _read_versioned)


def settings_to_save(config: Config) -> dict[str, Any]:
    """Returns the settings without `out`, so that a folder can be moved and its config reused."""
    return {name: value for name, value in config.flat().items() if name != "out"}


def config_text(config: Config) -> str:
    return tomli_w.dumps({"format_version": schema.FORMAT_VERSION, **settings_to_save(config)})


def read_user_config(config: PathLike | None) -> Layer:
    """Reads the file of --config, if one is given."""
    return read_config(shipped_file(Path(config).expanduser())) if config else {}
