"""Logs to Weights & Biases. Nothing that goes wrong there stops training."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from neuroevo.controllers.policy import Policy, TreePolicy
from neuroevo.controllers.policy_file import BEST
from neuroevo.runs.metrics import Row
from neuroevo.settings.config import Config
from neuroevo.system.console import say, warn
from neuroevo.system.files import write_atomically

STATE = "wandb.json"  # the run's id, and the generation up to which its rows are known to have been kept
INIT_TIMEOUT = 30  # seconds


class WandbLogger:
    def __init__(self, folder: Path, config: Config, generation: int) -> None:
        import wandb

        self.wandb, self.folder, self.run = wandb, folder, None
        state = json.loads((folder / STATE).read_text()) if (folder / STATE).exists() else {}
        self.id = state.get("id") or os.environ.get("WANDB_RUN_ID") or uuid.uuid4().hex[:12]
        # A killed client loses its last seconds, so the recorder sends the rows after this one again.
        self.kept = self.logged = min(
            state.get("kept", 0),
            generation - 1 if state.get("kept", 0) > generation else generation,
        )
        self._save_state()
        options: dict[str, Any] = {
            "id": self.id,
            "resume": "allow",
            "dir": os.environ.get("WANDB_DIR", folder),
            "config": config.flat(),
            "project": config.wandb_project or os.environ.get("WANDB_PROJECT", "neuroevo"),
            "name": config.wandb_name or os.environ.get("WANDB_NAME", folder.name),
            "entity": config.wandb_entity,
            "group": config.wandb_group,
            "tags": config.wandb_tags or None,
            "reinit": "create_new",
        }
        with self._guarded():
            self.run = self._start(options)
            self.run.define_metric(
                "*", step_metric="env_steps"
            )  # never step=, whose lower values are dropped
            say(
                f"W&B run {self.id}: {self.run.url or 'offline; upload it later with `wandb sync`'}"
            )

    def _start(self, options: dict[str, Any]) -> Any:
        from wandb.sdk.lib.wbauth import read_netrc_auth

        known = self.wandb.setup().settings
        waits = float(os.environ.get("WANDB_INIT_TIMEOUT", INIT_TIMEOUT))
        settings = self.wandb.Settings(console="off", silent=True, init_timeout=waits)
        if known.mode not in ("offline", "dryrun", "disabled"):
            # Without a key, init would prompt for ever.
            if not (
                known.api_key or known.identity_token_file or read_netrc_auth(host=known.base_url)
            ):
                warn(
                    "W&B has no login, so this run is logged offline; run `wandb login`, then `wandb sync`"
                )
            else:
                try:
                    return self.wandb.init(**options, settings=settings)
                except Exception as error:
                    warn(
                        f"W&B cannot be reached, so this run is logged offline: {str(error)[:200]}"
                    )
                    self.wandb.teardown()  # its service still holds the run's id
            options["mode"] = "offline"
        return self.wandb.init(**options | {"resume": None}, settings=settings)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            warn(f"W&B failed, and training goes on without it: {type(error).__name__}: {error}")
            self.run = None

    def _save_state(self) -> None:
        write_atomically(
            self.folder / STATE, json.dumps({"id": self.id, "kept": self.kept}).encode()
        )

    def log(self, row: Row) -> None:
        if self.run:
            with self._guarded():
                self.run.log(dict(row))
                self.logged = row["generation"]

    def log_policy(self, policy: Policy, row: Row) -> None:
        if self.run:
            with self._guarded():
                self.run.summary["best_eval_return"] = policy.details["eval_return"]
                if isinstance(policy, TreePolicy):
                    rows = [
                        list(pair)
                        for pair in zip(policy.task.action_names, policy.formulas, strict=True)
                    ]
                    self.run.log({"formulas": self.wandb.Table(["output", "formula"], rows)})
                artifact = self.wandb.Artifact(
                    f"policy-{self.id}", "model", metadata=policy.details
                )
                artifact.add_file(str(self.folder / BEST))
                self.run.log_artifact(artifact)

    def log_clip(self, gif: Path, row: Row) -> None:
        if self.run:
            with self._guarded():
                self.run.log(
                    {
                        "clip": self.wandb.Video(str(gif), format="gif"),
                        "env_steps": row["env_steps"],
                    }
                )

    def close(self) -> None:
        if self.run:
            with self._guarded():
                self.run.finish()
                self.kept = self.logged
                self._save_state()
