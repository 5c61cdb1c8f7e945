<!-- A humanoid of simple shapes: 1.4 m tall and 33 kg, with 19 joints. -->
<mujoco model="humanoid">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>

  <default>
    <geom type="capsule" rgba="0.85 0.85 0.82 1"/>
    <joint axis="0 1 0" armature="0.03" damping="0.3"/>
    <position kp="200" kv="5" forcerange="-120 120" inheritrange="1"/>
    <default class="ankle">
      <position kp="150" kv="4" forcerange="-60 60"/>
    </default>
    <default class="arm">
      <position kp="40" kv="2" forcerange="-25 25"/>
    </default>
    <default class="motor">
      <geom type="sphere" rgba="0.25 0.25 0.28 1"/>
    </default>
    <default class="foot">
      <geom type="box" size="0.1 0.04 0.015" pos="0.025 0 -0.04" mass="0.5" rgba="0.9 0.45 0.1 1"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.05"/>
    <body name="pelvis" pos="0 0 0.8">
      <freejoint/>
      <geom size="0.07" fromto="0 -0.05 0 0 0.05 0" mass="4"/>
      <body name="left_hip" pos="0 0.1 -0.08">
        <joint name="left_hip_yaw" axis="0 0 1" range="-0.8 0.8"/>
        <joint name="left_hip_roll" axis="1 0 0" range="-0.5 0.5"/>
        <joint name="left_hip_pitch" range="-2 0.8"/>
        <geom class="motor" size="0.06" mass="2"/>
        <geom size="0.048" fromto="0 0 -0.05 0 0 -0.3" mass="1.8"/>
        <body name="left_shin" pos="0 0 -0.33">
          <joint name="left_knee" range="0 2.4"/>
          <geom class="motor" size="0.052" mass="0.9"/>
          <geom size="0.038" fromto="0 0 -0.03 0 0 -0.28" mass="1.1"/>
          <body name="left_foot" pos="0 0 -0.32">
            <joint name="left_ankle_pitch" range="-0.9 0.6"/>
            <joint name="left_ankle_roll" axis="1 0 0" range="-0.4 0.4"/>
            <geom name="left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="right_hip" pos="0 -0.1 -0.08">
        <joint name="right_hip_yaw" axis="0 0 1" range="-0.8 0.8"/>
        <joint name="right_hip_roll" axis="1 0 0" range="-0.5 0.5"/>
        <joint name="right_hip_pitch" range="-2 0.8"/>
        <geom class="motor" size="0.06" mass="2"/>
        <geom size="0.048" fromto="0 0 -0.05 0 0 -0.3" mass="1.8"/>
        <body name="right_shin" pos="0 0 -0.33">
          <joint name="right_knee" range="0 2.4"/>
          <geom class="motor" size="0.052" mass="0.9"/>
          <geom size="0.038" fromto="0 0 -0.03 0 0 -0.28" mass="1.1"/>
          <body name="right_foot" pos="0 0 -0.32">
            <joint name="right_ankle_pitch" range="-0.9 0.6"/>
            <joint name="right_ankle_roll" axis="1 0 0" range="-0.4 0.4"/>
            <geom name="right_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="torso" pos="0 0 0.08">
        <joint name="waist" axis="0 0 1" range="-1.5 1.5"/>
        <geom type="box" size="0.07 0.13 0.15" pos="0 0 0.17" mass="11"/>
        <geom type="sphere" size="0.085" pos="0.01 0 0.43" mass="1" rgba="0.9 0.45 0.1 1"/>
        <body name="left_upper_arm" pos="0 0.21 0.28">
          <joint name="left_shoulder_pitch" range="-2.5 1.5"/>
          <joint name="left_shoulder_roll" axis="1 0 0" range="-0.1 2"/>
          <geom class="motor" size="0.05" mass="0.7"/>
          <geom size="0.034" fromto="0 0 0 0 0 -0.22" mass="0.7"/>
          <body name="left_forearm" pos="0 0 -0.23">
            <joint name="left_elbow" range="-2.3 0"/>
            <geom size="0.028" fromto="0 0 0 0 0 -0.19" mass="0.6"/>
            <geom class="motor" size="0.036" pos="0 0 -0.22" mass="0.2"/>
          </body>
        </body>
        <body name="right_upper_arm" pos="0 -0.21 0.28">
          <joint name="right_shoulder_pitch" range="-2.5 1.5"/>
          <joint name="right_shoulder_roll" axis="-1 0 0" range="-0.1 2"/>
          <geom class="motor" size="0.05" mass="0.7"/>
          <geom size="0.034" fromto="0 0 0 0 0 -0.22" mass="0.7"/>
          <body name="right_forearm" pos="0 0 -0.23">
            <joint name="right_elbow" range="-2.3 0"/>
            <geom size="0.028" fromto="0 0 0 0 0 -0.19" mass="0.6"/>
            <geom class="motor" size="0.036" pos="0 0 -0.22" mass="0.2"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="left_hip_yaw"/>
    <position joint="left_hip_roll"/>
    <position joint="left_hip_pitch"/>
    <position joint="left_knee"/>
    <position joint="left_ankle_pitch" class="ankle"/>
    <position joint="left_ankle_roll" class="ankle"/>
    <position joint="right_hip_yaw"/>
    <position joint="right_hip_roll"/>
    <position joint="right_hip_pitch"/>
    <position joint="right_knee"/>
    <position joint="right_ankle_pitch" class="ankle"/>
    <position joint="right_ankle_roll" class="ankle"/>
    <position joint="waist"/>
    <position joint="left_shoulder_pitch" class="arm"/>
    <position joint="left_shoulder_roll" class="arm"/>
    <position joint="left_elbow" class="arm"/>
    <position joint="right_shoulder_pitch" class="arm"/>
    <position joint="right_shoulder_roll" class="arm"/>
    <position joint="right_elbow" class="arm"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0 0.746 1 0 0 0  0 0 -0.35 0.7 -0.35 0  0 0 -0.35 0.7 -0.35 0  0  0.1 0.15 -0.7  0.1 0.15 -0.7"
         ctrl="0 0 -0.35 0.7 -0.35 0  0 0 -0.35 0.7 -0.35 0  0  0.1 0.15 -0.7  0.1 0.15 -0.7"/>
  </keyframe>
</mujoco>
