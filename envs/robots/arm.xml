<!-- A desktop arm of simple shapes, with five joints and a parallel gripper. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>

  <default>
    <geom type="capsule" rgba="0.85 0.85 0.82 1"/>
    <joint axis="0 1 0" armature="0.02" damping="0.2"/>
    <position kp="150" kv="10" forcerange="-15 15" inheritrange="1"/>
    <default class="motor">
      <geom type="sphere" size="0.034" mass="0.25" rgba="0.25 0.25 0.28 1"/>
    </default>
    <default class="wrist">
      <position kp="40" kv="2" forcerange="-4 4"/>
    </default>
    <default class="finger">
      <joint type="slide" range="0 0.035" armature="0.1" damping="5"/>
      <geom type="box" size="0.01 0.004 0.03" mass="0.02" rgba="0.9 0.45 0.1 1"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.05"/>
    <body name="base">
      <geom type="cylinder" size="0.06 0.02" pos="0 0 0.02" contype="0" conaffinity="0"/>
      <body name="turret" pos="0 0 0.04">
        <joint name="waist" axis="0 0 1" range="-2.9 2.9"/>
        <geom size="0.03" fromto="0 0 0.03 0 0 0.08" mass="0.3"/>
        <body name="upper_arm" pos="0 0 0.1">
          <joint name="shoulder" range="-1.6 1.6"/>
          <geom class="motor"/>
          <geom size="0.022" fromto="0 0 0 0 0 0.25" mass="0.3"/>
          <body name="forearm" pos="0 0 0.25">
            <joint name="elbow" range="0 2.6"/>
            <geom class="motor"/>
            <geom size="0.018" fromto="0 0 0 0 0 0.22" mass="0.2"/>
            <body name="wrist" pos="0 0 0.22">
              <joint name="wrist_pitch" range="-2 2"/>
              <geom class="motor" size="0.026" mass="0.15"/>
              <body name="hand" pos="0 0 0.06">
                <joint name="wrist_roll" axis="0 0 1" range="-2.9 2.9"/>
                <geom type="box" size="0.015 0.045 0.012" mass="0.12" rgba="0.25 0.25 0.28 1"/>
                <site name="pinch" pos="0 0 0.06" size="0.004"/>
                <body name="left_finger" pos="0 0.005 0.043" childclass="finger">
                  <joint name="left_finger" axis="0 1 0"/>
                  <geom/>
                </body>
                <body name="right_finger" pos="0 -0.005 0.043" childclass="finger">
                  <joint name="right_finger" axis="0 -1 0"/>
                  <geom/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <equality>
    <joint joint1="right_finger" joint2="left_finger" solref="0.01 1"/>
  </equality>

  <actuator>
    <position joint="waist"/>
    <position joint="shoulder"/>
    <position joint="elbow"/>
    <position joint="wrist_pitch" class="wrist"/>
    <position joint="wrist_roll" class="wrist"/>
    <position name="gripper" joint="left_finger" kp="500" kv="20" forcerange="-20 20"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0.3 1.5 1.34 0 0.035 0.035" ctrl="0 0.3 1.5 1.34 0 0.035"/>
  </keyframe>
</mujoco>
