"""Logs to Weights & Biases. Nothing that goes wrong there stops training."""

import contextlib
import functools
import glob
import hashlib
import io
import json
import os
import shlex
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock
from PIL import Image

from neuroevo.runs.folder import BEST
from neuroevo.runs.metrics import Row
from neuroevo.runs.policies import RecordedPolicy
from neuroevo.runs.summary import Summary, scalars_of
from neuroevo.settings.config import Config
from neuroevo.system.console import say, warn
from neuroevo.system.files import write_atomically

STATE = "wandb.json"  # the run's id, and the generation up to which its rows are known to be kept
CLAIMS = "neuroevo-run-ids"  # in W&B's data folder: which run took each $WANDB_RUN_ID
INIT_TIMEOUT = 30  # seconds
FINISH_TIMEOUT = 60


def _fresh_id() -> str:
    return uuid.uuid4().hex[:12]


def _id_instead_of(taken: str) -> str:
    warn(f"another run has WANDB_RUN_ID={taken}, so this one gets an id of its own")
    return _fresh_id()


def _read_state(folder: Path) -> dict[str, Any]:
    return json.loads((folder / STATE).read_text()) if (folder / STATE).exists() else {}


def _write_state(folder: Path, run_id: str, kept: int) -> None:
    write_atomically(folder / STATE, json.dumps({"id": run_id, "kept": kept}).encode())


def _claim(record: Path, run_id: str, folder: Path) -> bool:
    """Gives the id to the run in `folder`, unless the run that `record` names still has it."""
    record.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(record.with_suffix(".lock")):
        if record.exists():
            holder = Path(os.fsdecode(record.read_bytes()))
            if _read_state(holder).get("id") == run_id:
                return False
        write_atomically(record, os.fsencode(folder.absolute()))
        _write_state(folder, run_id, kept=0)
    return True


def _entity_and_project(config: Config) -> dict[str, str | None]:
    """Finds the entity and the project, which may be given together as ENTITY/PROJECT."""
    named = config.wandb_project or os.environ.get("WANDB_PROJECT", "neuroevo")
    entity, _, project = named.strip("/").rpartition("/")
    return {"entity": config.wandb_entity or entity or None, "project": project}


def _guarded(method: Callable[..., None]) -> Callable[..., None]:
    """Makes an error in a logger's method a warning, after which all such methods do nothing."""

    @functools.wraps(method)
    def guarded(logger: "WandbLogger", *arguments: Any) -> None:
        if not logger.is_working:
            return
        try:
            method(logger, *arguments)
        except Exception as error:
            warn(f"W&B failed, and training goes on without it: {type(error).__name__}: {error}")
            logger.is_working = False

    return guarded


class WandbLogger:
    def __init__(self, folder: Path, config: Config, generation: int) -> None:
        import wandb

        self.wandb: Any = wandb
        self.folder = folder
        self.run: Any = None
        self.is_working = True
        self.sync_command = ""  # uploads what the service lacks of this run
        state = _read_state(folder)
        self.id: str = state.get("id") or self._choose_id(config)
        # A killed client loses its last seconds, so the rows after this one are sent again.
        self.kept = state.get("kept", 0)
        if self.kept > generation:  # the run has gone back to an earlier checkpoint
            self.kept = generation - 1
        self.logged = self.kept
        options: dict[str, Any] = {
            "resume": "allow" if state else "never",
            "dir": os.environ.get("WANDB_DIR", folder),
            "config": config.flat(),
            **_entity_and_project(config),
            "name": config.wandb_name or os.environ.get("WANDB_NAME", folder.name),
            "group": config.wandb_group,
            "tags": config.wandb_tags or None,
            "reinit": "create_new",
        }
        self._open(options)

    @_guarded
    def _open(self, options: dict[str, Any]) -> None:
        self.run = self._start(options)
        # Never step=, since W&B drops the rows whose step is lower than an earlier row's.
        self.run.define_metric("*", step_metric="env_steps")
        if not self.run.disabled:
            self.sync_command = self._make_sync_command()
            place = self.run.url or f"offline; upload it later with: {self.sync_command}"
            say(f"W&B run {self.run.id}: {place}")

    def _choose_id(self, config: Config) -> str:
        """Returns $WANDB_RUN_ID to the first of this user's runs that inherits it."""
        wanted = os.environ.get("WANDB_RUN_ID")
        if not wanted:
            return _fresh_id()
        is_callers = self.wandb.run is not None and self.wandb.run.id == wanted
        name = hashlib.sha256(
            json.dumps([_entity_and_project(config), wanted]).encode()
        ).hexdigest()
        record = Path(self.wandb.env.get_data_dir(), CLAIMS, name)
        try:
            is_free = not is_callers and _claim(record, wanted, self.folder)
        except (OSError, ValueError):  # the service still refuses an id that it has
            return wanted
        return wanted if is_free else _id_instead_of(wanted)

    def _make_sync_command(self) -> str:
        """Returns the command that uploads this run from any folder, with its earlier starts."""
        folder = Path(self.run.settings.sync_dir).absolute()
        if not self.run.offline:
            return shlex.join(["wandb", "sync", "--include-online", str(folder)])
        files = folder.parent.glob(f"offline-run-*/run-{glob.escape(self.id)}.wandb")
        folders = sorted({folder, *(file.parent for file in files)})
        return shlex.join(["wandb", "sync", *map(str, folders)])

    def _init(self, options: dict[str, Any]) -> Any:
        """Starts a W&B run with this logger's id."""
        _write_state(self.folder, self.id, self.kept)
        # Under a sweep's agent, init ignores its `id` and takes the session's.
        session_settings = self.wandb.setup().settings
        inherited = session_settings.run_id
        session_settings.run_id = self.id
        try:
            return self.wandb.init(**options)
        finally:
            session_settings.run_id = inherited

    def _init_online(self, options: dict[str, Any]) -> Any:
        """Starts an online run, with a new id if the service has this one from another machine."""
        try:
            return self._init(options)
        except self.wandb.errors.UsageError as error:
            if "already exists" not in str(error):
                raise
        self.id = _id_instead_of(self.id)
        return self._init(options)

    def _start(self, options: dict[str, Any]) -> Any:
        """Starts the run online if that is wanted and works, and otherwise offline."""
        from wandb.sdk.lib.wbauth import read_netrc_auth

        session = self.wandb.setup()
        known = session.settings
        is_shared = session.most_recent_active_run is not None  # with a run of the caller's
        settings = self.wandb.Settings(
            console="off",
            silent=True,
            init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", INIT_TIMEOUT)),
            finish_timeout=float(os.environ.get("WANDB_FINISH_TIMEOUT", FINISH_TIMEOUT)),
            finish_timeout_raises=True,
        )
        options = options | {"settings": settings}
        if known.mode in ("offline", "dryrun", "disabled"):
            return self._init(options | {"resume": None})

        if known.api_key or known.identity_token_file or read_netrc_auth(host=known.base_url):
            try:
                return self._init_online(options)
            except Exception as error:
                warn(f"W&B cannot be reached, so this run is logged offline: {str(error)[:200]}")
                if is_shared:  # its service still holds the run's id, and must go on
                    self.id = _fresh_id()
                else:
                    self.wandb.teardown()
        else:  # without a key, init would prompt for ever
            warn("W&B has no login, so this run is logged offline; run `wandb login` to upload it")
        return self._init(options | {"resume": None, "mode": "offline"})

    @_guarded
    def log(self, row: Row) -> None:
        self.run.log(dict(row))
        self.logged = row["generation"]

    @_guarded
    def log_policy(self, policy: RecordedPolicy, row: Row) -> None:
        self.run.summary["best_eval_return"] = policy.details["eval_return"]
        if policy.named_formulas:
            rows = [list(pair) for pair in policy.named_formulas.items()]
            self.run.log({"formulas": self.wandb.Table(["output", "formula"], rows)})
        artifact = self.wandb.Artifact(f"policy-{self.id}", "model", metadata=policy.details)
        artifact.add_file(str(self.folder / BEST))
        self.run.log_artifact(artifact)

    @_guarded
    def log_summary(self, summary: Summary) -> None:
        self.run.summary.update(scalars_of(summary))

    @_guarded
    def log_picture(self, name: str, png: bytes, row: Row) -> None:
        image = self.wandb.Image(Image.open(io.BytesIO(png)))
        self.run.log({name: image, "env_steps": row["env_steps"]})

    @_guarded
    def log_clip(self, gif: Path, row: Row) -> None:
        video = self.wandb.Video(str(gif), format="gif")
        self.run.log({"clip": video, "env_steps": row["env_steps"]})

    def close(self, finished: bool) -> None:
        if not self.run:
            return
        try:
            self.run.finish(exit_code=0 if finished else 1)
        except Exception as error:
            warn(f"W&B may lack the last rows ({error}); send them with: {self.sync_command}")
            return
        with contextlib.suppress(OSError, ValueError, LookupError):  # the folder may be gone
            if _read_state(self.folder)["id"] == self.id:
                self.kept = self.logged
                _write_state(self.folder, self.id, self.kept)
