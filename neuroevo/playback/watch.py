"""Plays episodes step by step, for a window, a video or a file of trajectories."""

from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.evaluation.one_world import single_env
from neuroevo.playback.camera import Camera, open_camera
from neuroevo.playback.screens import Screen, Video, Window
from neuroevo.playback.trajectories import Transition, as_array, save_trajectories
from neuroevo.playback.viewing import Viewing
from neuroevo.system.console import printable, say, warn
from neuroevo.tasks.episode import Episode, run_policy
from neuroevo.tasks.task import Task


class _Display(NamedTuple):
    """A camera and the screens that it feeds. Each is None unless it is wanted and possible."""

    camera: Camera | None = None
    window: Window | None = None
    video: Video | None = None


def _open_display(task: Task, env: Any, viewing: Viewing, stack: ExitStack) -> _Display:
    """A failure is an error if a video or a window was asked for, and otherwise a warning."""
    if not (viewing.video or viewing.allows_window):
        return _Display()

    window = None
    try:
        camera = open_camera(task, env, viewing, stack)
        if viewing.allows_window:
            window = Window(printable(task.info.env), camera.step_seconds)
            stack.enter_context(closing(window))
    except UserError as error:
        if viewing.video or viewing.window:
            raise
        warn(f"there is no window: {error}")
        return _Display()

    video = None
    if viewing.video:
        video = Video(viewing.video, camera.step_seconds)
        stack.enter_context(closing(video))
    return _Display(camera, window, video)


class _WatchedEnv:
    """Wraps an env, to show each step on the display and, if asked, to record it."""

    def __init__(self, env: Any, task: TaskInfo, display: _Display, recording: bool) -> None:
        self.env = env
        self.unwrapped = env.unwrapped
        self.task = task
        self.display = display
        self.recording = recording
        self.filming = False  # whether the current episode goes into the video
        self.transitions: list[Transition] = []

    def is_watched(self) -> bool:
        """Whether a recording, the video or an open window follows the current episode."""
        window = self.display.window
        return self.recording or self.filming or (window is not None and window.is_open)

    def _screens(self) -> list[Screen]:
        screens: list[Screen] = []
        if self.display.video and self.filming:
            screens.append(self.display.video)
        if self.display.window:
            screens.append(self.display.window)
        return screens

    def _observe(self, observation: Any) -> None:
        self.observation = as_array(self.task.observations, observation)
        if self.display.camera:
            for screen in self._screens():
                screen.show(self.display.camera.picture)

    def reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed)
        self.seed = seed
        self._observe(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        previous_observation = self.observation
        action_copy = as_array(self.task.actions, action)  # the env may change it in place
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._observe(observation)
        if self.recording:
            transition = Transition(
                seed=self.seed,
                observation=previous_observation,
                action=action_copy,
                reward=np.asarray(reward).item(),
                next_observation=self.observation,
                terminated=bool(terminated),
            )
            self.transitions.append(transition)
        return observation, reward, terminated, truncated, info


def watch(policy: Policy, task: Task, seeds: range, viewing: Viewing) -> list[Episode]:
    """Plays an episode per seed in the task's reference simulator, and gives the finished ones.

    It stops early once the video has its episodes and no window is open, unless trajectories are
    being recorded.
    """
    env = single_env(task)
    episodes = []
    with ExitStack() as stack:
        display = _open_display(task, env, viewing, stack)
        watched = _WatchedEnv(env, task.info, display, recording=bool(viewing.trajectories))
        for index, seed in enumerate(seeds):
            watched.filming = display.video is not None and index < viewing.video_episodes
            episode = run_policy(policy, watched, task.info, seed, watched.is_watched)
            if not watched.is_watched():
                break
            episodes.append(episode)
        if display.video:
            display.video.finish()
            say(f"wrote {viewing.video}")

    if viewing.trajectories:
        save_trajectories(viewing.trajectories, watched.transitions, task.info)
        say(f"wrote {viewing.trajectories}")
    return episodes
