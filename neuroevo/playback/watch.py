"""Runs episodes step by step, for a window, a video, a plot or a file of trajectories."""

import io
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.spaces import Box, Choices, Space
from neuroevo.errors import UserError
from neuroevo.evaluation.one_world import single_env
from neuroevo.playback.camera import open_camera
from neuroevo.playback.screens import Video, Window
from neuroevo.playback.settings import ReplaySettings
from neuroevo.system.console import printable, say, warn
from neuroevo.system.files import write_atomically
from neuroevo.tasks.episode import Episode, run_policy
from neuroevo.tasks.gym_measures import task_meter
from neuroevo.tasks.task import Task

PLOTTED_EPISODES = 4


def _as_array(space: Space, value: Any) -> np.ndarray:
    """Copies an observation or an action, and flattens it unless it is an array already."""
    if isinstance(space, Box | Choices):
        return np.array(value)
    flat = np.empty(space.inputs, np.float32)
    space.flatten(value, flat)
    return flat


class _WatchedEnv:
    """Wraps the task's env, to draw each step and to record it, as the settings ask."""

    def __init__(self, task: Task, settings: ReplaySettings) -> None:
        self.env = single_env(task)
        self.unwrapped = self.env.unwrapped
        self.task = task
        self.settings = settings
        self.window: Window | None = None
        self.video: Video | None = None
        self.filming = False  # whether the current episode goes into the video
        self.recording = False  # and whether its steps are kept
        self.recorded: dict[str, list[Any]] = defaultdict(list)  # by step

    def open_screens(self, stack: ExitStack) -> None:
        """Opens the window and the video. It only warns if it fails and neither was asked for."""
        settings = self.settings
        try:
            self.picture, step_seconds = open_camera(self.task, self.env, settings, stack)
            if settings.allows_window:
                window = Window(printable(self.task.info.env), step_seconds)
                self.window = stack.enter_context(closing(window))
        except UserError as error:
            if settings.video or settings.window:
                raise
            warn(f"there is no window: {error}")
        if settings.video:
            video = Video(Path(settings.video), step_seconds)
            self.video = stack.enter_context(closing(video))

    def is_watched(self) -> bool:
        """Whether a recording, the video or an open window follows the current episode."""
        has_window = self.window is not None and self.window.is_open
        return self.recording or self.filming or has_window

    def _observe(self, observation: Any) -> None:
        self.observation = _as_array(self.task.info.observations, observation)
        if self.video and self.filming:
            self.video.show(self.picture)
        if self.window:
            self.window.show(self.picture)

    def reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed)
        self.seed = seed
        self._observe(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        previous_observation = self.observation
        action_copy = _as_array(self.task.info.actions, action)  # the env may change it in place
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._observe(observation)
        if self.recording:
            self.recorded["seeds"].append(self.seed)
            self.recorded["observations"].append(previous_observation)
            self.recorded["actions"].append(action_copy)
            self.recorded["rewards"].append(np.asarray(reward).item())
            self.recorded["next_observations"].append(self.observation)
            self.recorded["terminated"].append(bool(terminated))
        return observation, reward, terminated, truncated, info

    def save_trajectories(self, path: Path) -> None:
        """Writes an .npz file whose arrays have a row per step."""
        arrays: dict[str, Any] = {name: np.array(steps) for name, steps in self.recorded.items()}
        ends_episode = np.append(np.diff(arrays["seeds"]) != 0, True)
        arrays["truncated"] = ends_episode & ~arrays["terminated"]
        file = io.BytesIO()
        np.savez_compressed(file, **arrays, observation_names=self.task.info.observation_names)
        write_atomically(path, file.getvalue())


def watch(policy: Policy, task: Task, seeds: range, settings: ReplaySettings) -> list[Episode]:
    """Runs an episode per seed in the task's reference simulator, and returns the finished ones.

    It stops early once the video and the plot have their episodes and no window is open, unless
    trajectories are being recorded.
    """
    watched = _WatchedEnv(task, settings)
    meter = task_meter(task)
    episodes = []
    with ExitStack() as stack:
        if settings.video or settings.allows_window:
            watched.open_screens(stack)
        for index, seed in enumerate(seeds):
            watched.filming = watched.video is not None and index < settings.video_episodes
            is_plotted = bool(settings.plot) and index < PLOTTED_EPISODES
            watched.recording = bool(settings.trajectories) or is_plotted
            episode = run_policy(policy, watched, task.info, seed, watched.is_watched, meter)
            if not watched.is_watched():
                break
            episodes.append(episode)
        if watched.video:
            watched.video.finish()
            say(f"wrote {settings.video}")
    if settings.trajectories:
        watched.save_trajectories(Path(settings.trajectories))
        say(f"wrote {settings.trajectories}")
    if settings.plot:
        from neuroevo.playback.plot import save_plot

        steps = {name: np.array(each) for name, each in watched.recorded.items()}
        save_plot(Path(settings.plot), task, steps, seeds[:PLOTTED_EPISODES])
        say(f"wrote {settings.plot}")
    return episodes
