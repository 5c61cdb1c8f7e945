"""Plays episodes step by step in a task's reference simulator, for a window, a video or a file of trajectories."""

import io
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo.controllers.controller import TaskInfo
from neuroevo.controllers.policy import Policy
from neuroevo.controllers.spaces import Box, Choices, Space
from neuroevo.errors import UserError
from neuroevo.evaluation.one_world import single_env
from neuroevo.playback.camera import Camera, open_camera
from neuroevo.playback.screens import Video, Window
from neuroevo.playback.viewing import Viewing
from neuroevo.system.console import printable, say, warn
from neuroevo.system.files import write_atomically
from neuroevo.tasks.episode import Episode, play_policy
from neuroevo.tasks.task import Task


def _as_array(space: Space, value: Any) -> np.ndarray:
    if isinstance(space, Box | Choices):
        return np.array(value)
    space.flatten(value, flat := np.empty(space.inputs, np.float32))
    return flat


class _Watched:
    """The env, with whatever follows its steps."""

    def __init__(self, env: Any, task: TaskInfo, camera: Camera | None, keeps_steps: bool) -> None:
        self.env, self.unwrapped, self.task, self.camera = env, env.unwrapped, task, camera
        self.screens: list[Video | Window] = []
        self.steps: list[tuple[Any, ...]] | None = [] if keeps_steps else None

    def _seen(self, observation: Any) -> None:
        self.observation = _as_array(self.task.observations, observation)
        for screen in self.screens:
            assert self.camera is not None
            screen.show(self.camera.picture)

    def reset(self, seed: int) -> Any:
        result, self.seed = self.env.reset(seed=seed), seed
        self._seen(result[0])
        return result

    def step(self, action: Any) -> Any:
        before, taken, result = (
            self.observation,
            _as_array(self.task.actions, action),
            self.env.step(action),
        )
        self._seen(result[0])
        if self.steps is not None:
            self.steps.append(
                (
                    self.seed,
                    before,
                    taken,
                    np.asarray(result[1]).item(),
                    self.observation,
                    bool(result[2]),
                )
            )
        return result

    def save(self, path: Path) -> None:
        names = ("seeds", "observations", "actions", "rewards", "next_observations", "terminated")
        arrays: dict[str, Any] = dict(
            zip(names, map(np.array, zip(*self.steps or (), strict=True)), strict=True)
        )
        arrays["truncated"] = np.append(np.diff(arrays["seeds"]) != 0, True) & ~arrays["terminated"]
        np.savez_compressed(
            file := io.BytesIO(), **arrays, observation_names=self.task.observation_names
        )
        write_atomically(path, file.getvalue())


def watch(policy: Policy, task: Task, seeds: range, viewing: Viewing) -> list[Episode]:
    """Plays only as many of the episodes as anything follows."""
    env, camera, window, episodes = single_env(task), None, None, []
    with ExitStack() as stack:
        try:
            if viewing.video or viewing.window is not False:
                camera = open_camera(task, env, viewing.width, stack)
            if camera and viewing.window is not False:
                window = stack.enter_context(
                    closing(Window(printable(task.info.env), camera.step_seconds))
                )
        except UserError as error:
            if viewing.video or viewing.window:
                raise
            warn(f"there is no window: {error}")
        video = (
            stack.enter_context(closing(Video(viewing.video, camera.step_seconds)))
            if viewing.video and camera
            else None
        )
        watched = _Watched(env, task.info, camera, bool(viewing.trajectories))
        for index, seed in enumerate(seeds):
            watched.screens = [
                each for each in (video if index < viewing.video_episodes else None, window) if each
            ]
            needed = viewing.trajectories or video in watched.screens

            def going(needed: object = needed) -> object:
                return needed or (window and window.is_open)

            episode = play_policy(policy, watched, task.info, seed, going)
            if not going():
                break
            episodes.append(episode)
        if video:
            video.finish()
            say(f"wrote {viewing.video}")
    if viewing.trajectories:
        watched.save(viewing.trajectories)
        say(f"wrote {viewing.trajectories}")
    return episodes
