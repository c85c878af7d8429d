<mujoco model="quadrotor">
  <!-- A small quadrotor. It was weighed; its inertia and its rotors' thrust at full command are first guesses. -->
  <option timestep="0.0025" integrator="implicitfast"/>
  <default>
    <geom contype="0" conaffinity="0" rgba="0.1 0.4 0.8 1"/>
    <site type="cylinder" size="0.06 0.002" rgba="0.6 0.6 0.6 0.6"/>
    <motor ctrlrange="0 1"/>
  </default>
  <worldbody>
    <body name="drone" pos="0 0 1.5">
      <freejoint name="base"/>
      <inertial pos="0 0 0" mass="0.5" diaginertia="0.0023 0.0023 0.004"/>
      <geom type="box" size="0.05 0.03 0.015"/>
      <geom type="capsule" size="0.005" fromto="0.09 0.09 0 -0.09 -0.09 0"/>
      <geom type="capsule" size="0.005" fromto="0.09 -0.09 0 -0.09 0.09 0"/>
      <site name="front_left" pos="0.09 0.09 0.01"/>
      <site name="rear_left" pos="-0.09 0.09 0.01"/>
      <site name="rear_right" pos="-0.09 -0.09 0.01"/>
      <site name="front_right" pos="0.09 -0.09 0.01"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="front_left" site="front_left" gear="0 0 3.5 0 0 0.055"/>
    <motor name="rear_left" site="rear_left" gear="0 0 3.5 0 0 -0.055"/>
    <motor name="rear_right" site="rear_right" gear="0 0 3.5 0 0 0.055"/>
    <motor name="front_right" site="front_right" gear="0 0 3.5 0 0 -0.055"/>
  </actuator>
</mujoco>
