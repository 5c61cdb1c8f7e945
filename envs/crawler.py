"""An MJCF model with its own reward.

Train it with `neuroevo train envs/crawler.py:make_crawler`.
"""

from typing import Any

import neuroevo

MODEL = """
<mujoco>
  <option timestep="0.01"/>
  <default>
    <geom type="capsule" size="0.05" conaffinity="0"/>
    <motor gear="25" ctrlrange="-1 1"/>
  </default>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.2 0.3 0.4" rgb2="0.1 0.2 0.3"
             width="64" height="64"/>
    <material name="floor" texture="tiles" texrepeat="2 2" texuniform="true"/>
  </asset>
  <worldbody>
    <light pos="0 -2 4" directional="true"/>
    <geom type="plane" size="40 2 0.1" conaffinity="1" material="floor"/>
    <body pos="0 0 0.1">
      <joint type="slide" axis="1 0 0"/>
      <joint type="slide" axis="0 0 1"/>
      <joint axis="0 1 0"/>
      <geom fromto="-0.2 0 0 0.2 0 0"/>
      <body pos="0.2 0 0">
        <geom fromto="0 0 0 0.3 0 0"/>
        <joint name="front" axis="0 1 0" range="-80 80" damping="1" armature="0.1"/>
      </body>
      <body pos="-0.2 0 0">
        <geom fromto="0 0 0 -0.3 0 0"/>
        <joint name="back" axis="0 1 0" range="-80 80" damping="1" armature="0.1"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="front"/>
    <motor joint="back"/>
  </actuator>
</mujoco>
"""


class Crawler(neuroevo.MujocoTask):
    frame_skip = 4
    max_episode_steps = 200

    def observe(self, xp: Any, data: Any) -> Any:
        return xp.concatenate([data.qpos[:, 1:], data.qvel], axis=1)

    def reward(self, xp: Any, data: Any, action: Any, velocity: Any) -> Any:
        return velocity - 0.05 * (action * action).sum(1)


def make_crawler() -> Crawler:
    return Crawler(MODEL)
