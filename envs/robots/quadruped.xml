<!-- A quadruped of simple shapes, with the sizes, masses and torques that Unitree publishes for its Go1. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>

  <default>
    <geom type="capsule" rgba="0.85 0.85 0.82 1"/>
    <joint axis="0 1 0" armature="0.01" damping="0.1"/>
    <position kp="35" kv="0.6" forcerange="-23.7 23.7" inheritrange="1"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.86 0.86"/>
    </default>
    <default class="motor">
      <geom type="sphere" size="0.045" mass="0.8" rgba="0.25 0.25 0.28 1"/>
    </default>
    <default class="thigh">
      <joint range="-0.69 4.5"/>
      <geom size="0.018" fromto="0 0 0 0 0 -0.213" mass="0.21"/>
    </default>
    <default class="knee">
      <joint range="-2.82 -0.89"/>
    </default>
    <default class="calf">
      <geom size="0.01" fromto="0 0 0 0 0 -0.2" mass="0.14"/>
    </default>
    <default class="foot">
      <geom type="sphere" size="0.022" pos="0 0 -0.213" mass="0.06" rgba="0.9 0.45 0.1 1"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.05"/>
    <body name="trunk" pos="0 0 0.45">
      <freejoint/>
      <geom type="box" size="0.19 0.047 0.057" mass="4.9"/>
      <geom type="sphere" size="0.05" pos="0.23 0 0.01" mass="0.3" rgba="0.9 0.45 0.1 1"/>
      <body name="front_left_hip" pos="0.1881 0.04675 0">
        <joint name="front_left_hip" class="hip"/>
        <geom size="0.04" fromto="0 0 0 0 0.04 0" mass="0.68"/>
        <body name="front_left_thigh" pos="0 0.08 0">
          <joint name="front_left_thigh" class="thigh"/>
          <geom class="motor"/>
          <geom class="thigh"/>
          <body name="front_left_calf" pos="0 0 -0.213">
            <joint name="front_left_knee" class="knee"/>
            <geom class="calf"/>
            <geom name="front_left" class="foot"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.1881 -0.04675 0">
        <joint name="front_right_hip" class="hip"/>
        <geom size="0.04" fromto="0 0 0 0 -0.04 0" mass="0.68"/>
        <body name="front_right_thigh" pos="0 -0.08 0">
          <joint name="front_right_thigh" class="thigh"/>
          <geom class="motor"/>
          <geom class="thigh"/>
          <body name="front_right_calf" pos="0 0 -0.213">
            <joint name="front_right_knee" class="knee"/>
            <geom class="calf"/>
            <geom name="front_right" class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_left_hip" pos="-0.1881 0.04675 0">
        <joint name="rear_left_hip" class="hip"/>
        <geom size="0.04" fromto="0 0 0 0 0.04 0" mass="0.68"/>
        <body name="rear_left_thigh" pos="0 0.08 0">
          <joint name="rear_left_thigh" class="thigh"/>
          <geom class="motor"/>
          <geom class="thigh"/>
          <body name="rear_left_calf" pos="0 0 -0.213">
            <joint name="rear_left_knee" class="knee"/>
            <geom class="calf"/>
            <geom name="rear_left" class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_right_hip" pos="-0.1881 -0.04675 0">
        <joint name="rear_right_hip" class="hip"/>
        <geom size="0.04" fromto="0 0 0 0 -0.04 0" mass="0.68"/>
        <body name="rear_right_thigh" pos="0 -0.08 0">
          <joint name="rear_right_thigh" class="thigh"/>
          <geom class="motor"/>
          <geom class="thigh"/>
          <body name="rear_right_calf" pos="0 0 -0.213">
            <joint name="rear_right_knee" class="knee"/>
            <geom class="calf"/>
            <geom name="rear_right" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="front_left_hip"/>
    <position joint="front_left_thigh"/>
    <position joint="front_left_knee" forcerange="-35.5 35.5"/>
    <position joint="front_right_hip"/>
    <position joint="front_right_thigh"/>
    <position joint="front_right_knee" forcerange="-35.5 35.5"/>
    <position joint="rear_left_hip"/>
    <position joint="rear_left_thigh"/>
    <position joint="rear_left_knee" forcerange="-35.5 35.5"/>
    <position joint="rear_right_hip"/>
    <position joint="rear_right_thigh"/>
    <position joint="rear_right_knee" forcerange="-35.5 35.5"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0 0.287 1 0 0 0  0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8"
         ctrl="0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8"/>
  </keyframe>
</mujoco>
