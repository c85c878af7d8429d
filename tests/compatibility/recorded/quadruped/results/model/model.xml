<mujoco model="quadruped">
  <!-- A floating quadruped with torque motors, as a trainer wants it. The values are first guesses. -->
  <compiler angle="radian"/>

  <option timestep="0.002" integrator="implicitfast"/>

  <default>
    <joint armature="0.01" damping="0.2" frictionloss="0.2" axis="0 1 0"/>
    <geom size="0.018" type="capsule" contype="0" conaffinity="0" rgba="0.3 0.3 0.35 1"/>
    <motor ctrlrange="-25 25"/>
    <default class="foot">
      <geom size="0.022" pos="0 0 -0.2" type="sphere" contype="1" friction="0.8" mass="0.04"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" size="2 2 0.1" type="plane" conaffinity="1" rgba="0.8 0.8 0.8 1"/>
    <body name="trunk" pos="0 0 0.42">
      <freejoint name="base"/>
      <geom size="0.19 0.07 0.05" type="box" rgba="0.1 0.4 0.8 1" mass="6"/>
      <site name="imu"/>
      <body name="FL_hip" pos="0.19 0.05 0">
        <joint name="FL_hip" range="-0.9 0.9" armature="0.007182766821976022" damping="0.15118342631714443" frictionloss="0.3091492803458573" axis="1 0 0"/>
        <geom size="0.035" fromto="0 0 0 0 0.08 0" mass="0.6"/>
        <body name="FL_thigh" pos="0 0.08 0">
          <joint name="FL_thigh" range="-1.2 2.6" armature="0.005671651678123586" damping="0.22961238824885738" frictionloss="0.2747412304743738"/>
          <geom fromto="0 0 0 0 0 -0.2" mass="0.9"/>
          <body name="FL_calf" pos="0 0 -0.2">
            <joint name="FL_calf" range="-2.6 0" armature="0.006483292282716643" damping="0.10780689883043591" frictionloss="0.14649071323736007"/>
            <geom size="0.012" fromto="0 0 0 0 0 -0.2" mass="0.16"/>
            <geom name="FL_foot" class="foot" priority="2" friction="1"/>
          </body>
        </body>
      </body>
      <body name="FR_hip" pos="0.19 -0.05 0">
        <joint name="FR_hip" range="-0.9 0.9" armature="0.01243905266946965" damping="0.21802352861690985" frictionloss="0.12299036335324401" axis="1 0 0"/>
        <geom size="0.035" fromto="0 0 0 0 -0.08 0" mass="0.6"/>
        <body name="FR_thigh" pos="0 -0.08 0">
          <joint name="FR_thigh" range="-1.2 2.6" armature="0.00911751007732946" damping="0.25291242940166775" frictionloss="0.17962945530727353"/>
          <geom fromto="0 0 0 0 0 -0.2" mass="0.9"/>
          <body name="FR_calf" pos="0 0 -0.2">
            <joint name="FR_calf" range="-2.6 0" armature="0.012045634860335715" damping="0.38215458158272053" frictionloss="0.2578589179420737"/>
            <geom size="0.012" fromto="0 0 0 0 0 -0.2" mass="0.16"/>
            <geom name="FR_foot" class="foot" priority="2" friction="1"/>
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-0.19 0.05 0">
        <joint name="RL_hip" range="-0.9 0.9" armature="0.008602721908522053" damping="0.12971077646310025" frictionloss="0.16154946287466065" axis="1 0 0"/>
        <geom size="0.035" fromto="0 0 0 0 0.08 0" mass="0.6"/>
        <body name="RL_thigh" pos="0 0.08 0">
          <joint name="RL_thigh" range="-1.2 2.6" armature="0.010168072247546322" damping="0.3439883725645767" frictionloss="0.29296784502031"/>
          <geom fromto="0 0 0 0 0 -0.2" mass="0.9"/>
          <body name="RL_calf" pos="0 0 -0.2">
            <joint name="RL_calf" range="-2.6 0" armature="0.007768861170998403" damping="0.3598723787296134" frictionloss="0.192122308910101"/>
            <geom size="0.012" fromto="0 0 0 0 0 -0.2" mass="0.16"/>
            <geom name="RL_foot" class="foot" priority="2" friction="1"/>
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-0.19 -0.05 0">
        <joint name="RR_hip" range="-0.9 0.9" armature="0.013086047041708218" damping="0.11619862506518952" frictionloss="0.1152241001042625" axis="1 0 0"/>
        <geom size="0.035" fromto="0 0 0 0 -0.08 0" mass="0.6"/>
        <body name="RR_thigh" pos="0 -0.08 0">
          <joint name="RR_thigh" range="-1.2 2.6" armature="0.006603303215248664" damping="0.3411769837707561" frictionloss="0.25601672467987313"/>
          <geom fromto="0 0 0 0 0 -0.2" mass="0.9"/>
          <body name="RR_calf" pos="0 0 -0.2">
            <joint name="RR_calf" range="-2.6 0" armature="0.01623931135718552" damping="0.2442031647635442" frictionloss="0.17584965980860998"/>
            <geom size="0.012" fromto="0 0 0 0 0 -0.2" mass="0.16"/>
            <geom name="RR_foot" class="foot" priority="2" friction="1"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="FL_hip" joint="FL_hip"/>
    <motor name="FL_thigh" joint="FL_thigh"/>
    <motor name="FL_calf" joint="FL_calf"/>
    <motor name="FR_hip" joint="FR_hip"/>
    <motor name="FR_thigh" joint="FR_thigh"/>
    <motor name="FR_calf" joint="FR_calf"/>
    <motor name="RL_hip" joint="RL_hip"/>
    <motor name="RL_thigh" joint="RL_thigh"/>
    <motor name="RL_calf" joint="RL_calf"/>
    <motor name="RR_hip" joint="RR_hip"/>
    <motor name="RR_thigh" joint="RR_thigh"/>
    <motor name="RR_calf" joint="RR_calf"/>
  </actuator>

  <sensor>
    <framequat objtype="site" objname="imu" name="orientation"/>
    <gyro site="imu" name="gyro"/>
    <accelerometer site="imu" name="accelerometer"/>
  </sensor>
</mujoco>
