"""Logs to Weights & Biases. Nothing that goes wrong there stops training."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from neuroevo.runs.folder import BEST
from neuroevo.runs.metrics import Row
from neuroevo.runs.policies import RecordedPolicy
from neuroevo.runs.summary import Summary, scalars_of
from neuroevo.settings.config import Config
from neuroevo.system.console import say, warn
from neuroevo.system.files import write_atomically

STATE = "wandb.json"  # the run's id, and the generation up to which its rows are known to be kept
INIT_TIMEOUT = 30  # seconds
FINISH_TIMEOUT = 60

_ids_taken: set[str] = set()  # by this process's runs


def _fresh_id() -> str:
    return uuid.uuid4().hex[:12]


def _new_id(folder: Path, others_id: str | None) -> str:
    """$WANDB_RUN_ID, unless a run of this process or in a folder beside this one has taken it."""
    wanted = os.environ.get("WANDB_RUN_ID")
    if not wanted:
        return _fresh_id()
    beside = (path.read_text(errors="replace") for path in folder.parent.glob(f"*/{STATE}"))
    if wanted in {*_ids_taken, others_id} or any(json.dumps(wanted) in text for text in beside):
        warn(f"another run has WANDB_RUN_ID={wanted}, so this one gets an id of its own")
        return _fresh_id()
    _ids_taken.add(wanted)
    return wanted


def _place(config: Config) -> dict[str, str | None]:
    """A project may be given as ENTITY/PROJECT, as in W&B's addresses."""
    named = config.wandb_project or os.environ.get("WANDB_PROJECT", "neuroevo")
    entity, _, project = named.strip("/").rpartition("/")
    return {"entity": config.wandb_entity or entity or None, "project": project}


class WandbLogger:
    def __init__(self, folder: Path, config: Config, generation: int) -> None:
        import wandb

        self.wandb: Any = wandb
        self.folder = folder
        self.run: Any = None
        self.is_working = True
        state = json.loads((folder / STATE).read_text()) if (folder / STATE).exists() else {}
        self.id = state.get("id") or _new_id(folder, wandb.run.id if wandb.run else None)
        # A killed client loses its last seconds, so the rows after this one are sent again.
        self.kept = state.get("kept", 0)
        if self.kept > generation:  # the run has gone back to an earlier checkpoint
            self.kept = generation - 1
        self.logged = self.kept
        self._save_state()
        options: dict[str, Any] = {
            "id": self.id,
            "resume": "allow",
            "dir": os.environ.get("WANDB_DIR", folder),
            "config": config.flat(),
            **_place(config),
            "name": config.wandb_name or os.environ.get("WANDB_NAME", folder.name),
            "group": config.wandb_group,
            "tags": config.wandb_tags or None,
            "reinit": "create_new",
        }
        with self._guarded():
            self.run = self._start(options)
            # Never step=, since W&B drops the rows whose step is lower than an earlier row's.
            self.run.define_metric("*", step_metric="env_steps")
            place = self.run.url or "offline; upload it later with `wandb sync`"
            say(f"W&B run {self.run.id}: {place}")

    def _start(self, options: dict[str, Any]) -> Any:
        """Online if that is wanted and works, and otherwise offline."""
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
        if known.mode in ("offline", "dryrun", "disabled"):
            return self.wandb.init(**options | {"resume": None}, settings=settings)

        if known.api_key or known.identity_token_file or read_netrc_auth(host=known.base_url):
            try:
                return self.wandb.init(**options, settings=settings)
            except Exception as error:
                warn(f"W&B cannot be reached, so this run is logged offline: {str(error)[:200]}")
                if is_shared:  # its service still holds the run's id, and must go on
                    options = options | {"id": _fresh_id()}
                else:
                    self.wandb.teardown()
        else:  # without a key, init would prompt for ever
            warn(
                "W&B has no login, so this run is logged offline; "
                "run `wandb login`, then `wandb sync`"
            )
        return self.wandb.init(**options | {"resume": None, "mode": "offline"}, settings=settings)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            warn(f"W&B failed, and training goes on without it: {type(error).__name__}: {error}")
            self.is_working = False

    def _save_state(self) -> None:
        write_atomically(
            self.folder / STATE, json.dumps({"id": self.id, "kept": self.kept}).encode()
        )

    def log(self, row: Row) -> None:
        if self.is_working:
            with self._guarded():
                self.run.log(dict(row))
                self.logged = row["generation"]

    def log_policy(self, policy: RecordedPolicy, row: Row) -> None:
        if self.is_working:
            with self._guarded():
                self.run.summary["best_eval_return"] = policy.details["eval_return"]
                if policy.named_formulas:
                    rows = [list(pair) for pair in policy.named_formulas.items()]
                    self.run.log({"formulas": self.wandb.Table(["output", "formula"], rows)})
                artifact = self.wandb.Artifact(
                    f"policy-{self.id}", "model", metadata=policy.details
                )
                artifact.add_file(str(self.folder / BEST))
                self.run.log_artifact(artifact)

    def log_summary(self, summary: Summary) -> None:
        if self.is_working:
            with self._guarded():
                self.run.summary.update(scalars_of(summary))

    def log_clip(self, gif: Path, row: Row) -> None:
        if self.is_working:
            with self._guarded():
                self.run.log(
                    {
                        "clip": self.wandb.Video(str(gif), format="gif"),
                        "env_steps": row["env_steps"],
                    }
                )

    def close(self, finished: bool) -> None:
        if not self.run:
            return
        try:
            self.run.finish(exit_code=0 if finished else 1)
        except Exception as error:
            warn(f"W&B may lack the last rows; send them with `wandb sync`: {error}")
            return
        with contextlib.suppress(OSError, ValueError, LookupError):  # the folder may be gone
            if json.loads((self.folder / STATE).read_text())["id"] == self.id:
                self.kept = self.logged
                self._save_state()
