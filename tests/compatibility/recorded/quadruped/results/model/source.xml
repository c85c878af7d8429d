<mujoco model="quadruped">
  <!-- A floating quadruped with torque motors, as a trainer wants it. The values are first guesses. -->
  <compiler angle="radian" />

  <option timestep="0.002" integrator="implicitfast" />

  <default>
    <joint armature="0.01" damping="0.2" frictionloss="0.2" axis="0 1 0" />
    <geom size="0.018" type="capsule" contype="0" conaffinity="0" rgba="0.3 0.3 0.35 1" />
    <motor ctrlrange="-25 25" />
    <default class="foot">
      <geom size="0.022" pos="0 0 -0.2" type="sphere" contype="1" friction="0.8" mass="0.04" />
    </default>
  </default>

  <worldbody>
    <geom name="floor" size="2 2 0.1" type="plane" conaffinity="1" rgba="0.8 0.8 0.8 1" />
    <body name="trunk" pos="0 0 0.42">
      <freejoint name="base" />
      <geom size="0.19 0.07 0.05" type="box" rgba="0.1 0.4 0.8 1" mass="6" />
      <site name="imu" />
      <body name="FL_hip" pos="0.19 0.05 0">
        <joint name="FL_hip" range="-0.9 0.9" axis="1 0 0" />
        <geom size="0.035" fromto="0 0 0 0 0.08 0" mass="0.6" />
        <body name="FL_thigh" pos="0 0.08 0">
          <joint name="FL_thigh" range="-1.2 2.6" />
          <geom fromto="0 0 0 0 0 -0.2" mass="0.9" />
          <body name="FL_calf" pos="0 0 -0.2">
            <joint name="FL_calf" range="-2.6 0" />
            <geom size="0.012" fromto="0 0 0 0 0 -0.2" mass="0.16" />
            <geom name="FL_foot" class="foot" />
          </body>
        </body>
      </body>
      <body name="FR_hip" pos="0.19 -0.05 0">
        <joint name="FR_hip" range="-0.9 0.9" axis="1 0 0" />
        <geom size="0.035" fromto="0 0 0 0 -0.08 0" mass="0.6" />
        <body name="FR_thigh" pos="0 -0.08 0">
          <joint name="FR_thigh" range="-1.2 2.6" />
          <geom fromto="0 0 0 0 0 -0.2" mass="0.9" />
          <body name="FR_calf" pos="0 0 -0.2">
            <joint name="FR_calf" range="-2.6 0" />
            <geom size="0.012" fromto="0 0 0 0 0 -0.2" mass="0.16" />
            <geom name="FR_foot" class="foot" />
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-0.19 0.05 0">
        <joint name="RL_hip" range="-0.9 0.9" axis="1 0 0" />
        <geom size="0.035" fromto="0 0 0 0 0.08 0" mass="0.6" />
        <body name="RL_thigh" pos="0 0.08 0">
          <joint name="RL_thigh" range="-1.2 2.6" />
          <geom fromto="0 0 0 0 0 -0.2" mass="0.9" />
          <body name="RL_calf" pos="0 0 -0.2">
            <joint name="RL_calf" range="-2.6 0" />
            <geom size="0.012" fromto="0 0 0 0 0 -0.2" mass="0.16" />
            <geom name="RL_foot" class="foot" />
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-0.19 -0.05 0">
        <joint name="RR_hip" range="-0.9 0.9" axis="1 0 0" />
        <geom size="0.035" fromto="0 0 0 0 -0.08 0" mass="0.6" />
        <body name="RR_thigh" pos="0 -0.08 0">
          <joint name="RR_thigh" range="-1.2 2.6" />
          <geom fromto="0 0 0 0 0 -0.2" mass="0.9" />
          <body name="RR_calf" pos="0 0 -0.2">
            <joint name="RR_calf" range="-2.6 0" />
            <geom size="0.012" fromto="0 0 0 0 0 -0.2" mass="0.16" />
            <geom name="RR_foot" class="foot" />
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="FL_hip" joint="FL_hip" />
    <motor name="FL_thigh" joint="FL_thigh" />
    <motor name="FL_calf" joint="FL_calf" />
    <motor name="FR_hip" joint="FR_hip" />
    <motor name="FR_thigh" joint="FR_thigh" />
    <motor name="FR_calf" joint="FR_calf" />
    <motor name="RL_hip" joint="RL_hip" />
    <motor name="RL_thigh" joint="RL_thigh" />
    <motor name="RL_calf" joint="RL_calf" />
    <motor name="RR_hip" joint="RR_hip" />
    <motor name="RR_thigh" joint="RR_thigh" />
    <motor name="RR_calf" joint="RR_calf" />
  </actuator>

  <sensor>
    <framequat objtype="site" objname="imu" name="orientation" />
    <gyro site="imu" name="gyro" />
    <accelerometer site="imu" name="accelerometer" />
  </sensor>
</mujoco>