"""Videos, windows, trajectories and clips."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import mujoco
import numpy as np
import pytest
from PIL import Image, ImageSequence
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import neuroevo
from neuroevo.kernels import cpu
from neuroevo.playback import plot, scene
from neuroevo.tasks.catalog import open_task
from support.helpers import ROOT, TOYS, Contestants
from support.mujoco_envs import needs


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "XDG_RUNTIME_DIR", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)


def random_policy(env, **arguments):
    Contestants(open_task(env, arguments, None), "linear", 1).policy(0).save("policy.safetensors")
    return "policy.safetensors"


def frames_of(path):
    """And how long they last in all."""
    if path.endswith(".gif"):
        images = [
            (each.convert("RGB"), each.info["duration"])
            for each in ImageSequence.Iterator(Image.open(path))
        ]
        return np.array([image for image, _ in images]), sum(
            duration for _, duration in images
        ) / 1000
    about, *frames = imageio_ffmpeg.read_frames(path)
    return np.frombuffer(b"".join(frames), np.uint8).reshape(-1, *about["size"][::-1], 3), about[
        "duration"
    ]


@pytest.mark.parametrize("file", ["clip.gif", "clip.mp4"])
@pytest.mark.slow
def test_a_video_runs_in_real_time_and_leaves_the_scores_alone(file, cli):
    command = ("replay", "pendulum", "--json", "--episodes", 3, "--max-episode-steps", 19)
    filmed = cli(*command, "--video", file, "--video-episodes", 2)
    assert filmed.out == cli(*command).out
    assert "error" not in filmed.err and "SDL_VIDEODRIVER" not in os.environ
    frames, seconds = frames_of(file)
    assert (
        len(frames) == 40
        and seconds == pytest.approx(40 / 30, abs=0.02)
        and (frames[0] != frames[9]).any()
    )
    assert [path.name for path in Path().iterdir()] == [file]


@pytest.mark.parametrize(
    "env",
    [
        pytest.param("Hopper-v5", marks=pytest.mark.slow),
        pytest.param(
            f"{ROOT}/envs/crawler.py:make_crawler", marks=pytest.mark.slow, id="own model"
        ),
        pytest.param("LunarLanderContinuous-v3", marks=needs("Box2D")),
        pytest.param("brax/inverted_pendulum", marks=[*needs("brax"), pytest.mark.exhaustive]),
        pytest.param(
            "playground/CartpoleBalance", marks=[*needs("playground"), pytest.mark.exhaustive]
        ),
    ],
)
def test_each_kind_of_task_is_filmed_with_no_display(env, start):
    options = ("--video", "clip.mp4", "--episodes", 1, "--max-episode-steps", 16, "--width", 161)
    process = start("replay", random_policy(env), *options)
    _, err = process.communicate(timeout=300)
    assert "wrote clip.mp4" in err and "error" not in err.lower() and process.returncode == 0
    frames = frames_of("clip.mp4")[0].astype(int)
    assert frames[0].std() > 5 and abs(frames[0] - frames[-1]).max() > 20


def test_replay_keeps_to_its_threads(cli, monkeypatch):
    counts = set()
    prepare = cpu.prepare

    def counting(*arguments, **options):
        counts.add(cpu.thread_count())
        return prepare(*arguments, **options)

    monkeypatch.setattr(cpu, "prepare", counting)
    command = ("replay", random_policy("Pendulum-v1"), "--sim", "fused")
    counts.clear()
    on_three = cli(*command, "--threads", 3).out
    assert counts == {3}
    assert on_three == cli(*command).out


def test_a_model_without_a_camera_is_framed_by_its_robot_and_not_its_floor():
    robot = '<body pos="0 0 1"><freejoint/><geom size="0.5"/></body>'
    world = f'<mujoco><worldbody><geom type="plane" size="100 100 1"/>{robot}</worldbody></mujoco>'
    assert 1 < scene._camera(mujoco.MjModel.from_xml_string(world), {}).distance < 3


FAR_AWAY = """
import gymnasium as gym, numpy as np
from neuroevo.playback.scene import Scene
model = gym.make("HalfCheetah-v5").unwrapped.model
scene = Scene(model, 160, {})
poses = [model.qpos0 + x * np.eye(model.nq)[0] for x in (0, 300, 300.33)]
np.save("pictures.npy", [scene.draw({"qpos": qpos}) for qpos in poses])
scene.close()
"""


@pytest.mark.slow
def test_the_floor_stays_under_a_robot_that_runs_off_its_edge():
    subprocess.run([sys.executable, "-c", FAR_AWAY], check=True)
    # The floor ends at 40 m, and 300 m is a whole number of its tiles.
    start, far, further = np.load("pictures.npy")[:, 90:].astype(int)
    assert abs(far - start).mean() < 3 and abs(further - far).mean() > 30


def test_without_opengl_the_error_names_a_package(cli, monkeypatch):
    monkeypatch.setattr(scene, "_TRIAL", "import os; os.abort()")
    monkeypatch.setattr(scene, "gl_backend", scene.gl_backend.__wrapped__)
    assert (
        "libosmesa6"
        in cli("replay", random_policy("Hopper-v5"), "--video", "clip.mp4", status=2).err
    )
    assert not list(Path().glob("*clip*"))


def test_bad_requests_get_one_message(cli):
    assert (
        "rgb_array"
        in cli("replay", random_policy(f"{TOYS}:Toy"), "--video", "clip.gif", status=2).err
    )
    assert ".gif" in cli("replay", "pendulum", "--video", "clip.avi", status=2).err
    assert "--video" in cli("replay", "pendulum", "--window", status=2).err


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb")
def test_a_window_shows_the_episode(start, monkeypatch):
    reader, writer = os.pipe()
    options = [
        "-displayfd",
        str(writer),
        "-nolisten",
        "tcp",
        "-screen",
        "0",
        "640x640x24",
        "-fbdir",
        ".",
    ]
    with subprocess.Popen(["Xvfb", *options], pass_fds=[writer]) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{int(os.read(reader, 10))}")
            process, screens = (
                start("replay", "pendulum", "--window", "--episodes", 1, "--max-episode-steps", 60),
                set(),
            )
            while process.poll() is None:
                screens.add(hash(Path("Xvfb_screen0").read_bytes()))
                with pytest.raises(subprocess.TimeoutExpired):
                    server.wait(0.1)
        finally:
            server.terminate()
    assert "mean return" in process.communicate()[0] and len(screens) > 5


def test_trajectories_replay_in_stock_gymnasium(cli):
    scores = json.loads(
        cli(
            "replay", "pendulum", "--episodes", 2, "--seed", 7, "--json", "--trajectories", "t.npz"
        ).out
    )
    steps, env = np.load("t.npz"), gym.make("Pendulum-v1")
    second = steps["seeds"] == 8
    np.testing.assert_array_equal(env.reset(seed=8)[0], steps["observations"][second][0])
    played = [env.step(action) for action in steps["actions"][second]]
    for column, name in enumerate(("next_observations", "rewards", "terminated", "truncated")):
        np.testing.assert_array_equal([step[column] for step in played], steps[name][second])
    assert steps["rewards"][second].sum() == pytest.approx(scores["returns"][1])


@pytest.mark.slow
def test_training_logs_a_clip_and_outlives_one_that_fails(train, capfd):
    run = train(clip=True, max_episode_steps=20)
    (image,) = EventAccumulator(str(run.path)).Reload().Images("clip")
    assert image.encoded_image_string == (run.path / "clip.gif").read_bytes()
    assert neuroevo.load(train(f"{TOYS}:Toy", clip=True, threads=1).path)
    assert "there is no clip" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("policy", "titles"),
    [
        ("pendulum-formula", ["cos_angle", "angular_velocity", "action: torque", "Time", "seed 3"]),
        ("cartpole-formula", ["pole_angle", "action: 0 push_left, 1 push_right", "reward"]),
        ("robot-walk", ["command_forward", "reward"]),
    ],
)
def test_a_plot_has_a_panel_for_each_name(policy, titles, cli):
    cli("replay", policy, "--max-episode-steps", 20, "--episodes", 5, "--plot", "steps.svg")
    texts = re.findall(r">([^<>]+)</text>", Path("steps.svg").read_text())
    assert set(titles) <= set(texts) and "seed 4" not in texts


def test_a_plot_shows_the_steps_of_the_episodes(cli, monkeypatch):
    figures = []
    monkeypatch.setattr(plot, "rendered", lambda draw, *_, **__: figures.append(draw()) or b"")
    cli("replay", "pendulum-formula", "--episodes", 2, "--plot", "a.png", "--trajectories", "a.npz")
    steps = np.load("a.npz")
    columns = [*steps["observations"].T, steps["actions"][:, 0], steps["rewards"]]
    for axes, column in zip(figures[0].axes, columns, strict=True):
        times, values = axes.lines[1].get_data()
        np.testing.assert_allclose(times, 0.05 * np.arange(200))
        np.testing.assert_allclose(values, column[200:])
