<!-- A quadrotor of 0.7 kg. A control is a rotor's thrust in newtons. -->
<mujoco model="drone">
  <option timestep="0.01" density="1.2" viscosity="0.000018"/>

  <default>
    <geom rgba="0.85 0.85 0.82 1"/>
    <motor ctrlrange="0 5"/>
    <default class="arm">
      <geom type="capsule" size="0.008" mass="0.04"/>
    </default>
    <default class="rotor">
      <geom type="cylinder" size="0.063 0.003" mass="0.04" rgba="0.9 0.45 0.1 1"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.05"/>
    <body name="frame" pos="0 0 0.1">
      <freejoint/>
      <geom type="box" size="0.06 0.025 0.02" mass="0.46"/>
      <geom class="arm" fromto="0.11 0.11 0 -0.11 -0.11 0"/>
      <geom class="arm" fromto="0.11 -0.11 0 -0.11 0.11 0"/>
      <geom class="rotor" pos="0.11 0.11 0.015"/>
      <site name="front_left" pos="0.11 0.11 0.015"/>
      <geom class="rotor" pos="0.11 -0.11 0.015"/>
      <site name="front_right" pos="0.11 -0.11 0.015"/>
      <geom class="rotor" pos="-0.11 0.11 0.015"/>
      <site name="rear_left" pos="-0.11 0.11 0.015"/>
      <geom class="rotor" pos="-0.11 -0.11 0.015"/>
      <site name="rear_right" pos="-0.11 -0.11 0.015"/>
    </body>
  </worldbody>

  <actuator>
    <motor name="front_left" site="front_left" gear="0 0 1 0 0 0.016"/>
    <motor name="front_right" site="front_right" gear="0 0 1 0 0 -0.016"/>
    <motor name="rear_left" site="rear_left" gear="0 0 1 0 0 -0.016"/>
    <motor name="rear_right" site="rear_right" gear="0 0 1 0 0 0.016"/>
  </actuator>
</mujoco>
