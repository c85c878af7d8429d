<mujoco model="cart">
  <!-- A cart on a rail, pushed by a motor. The values are first guesses. -->
  <option timestep="0.002" integrator="implicitfast" />

  <worldbody>
    <geom name="rail" size="1.5 0.02 0.01" type="box" contype="0" conaffinity="0" rgba="0.6 0.6 0.6 1" />
    <body name="cart" pos="0 0 0.06">
      <joint name="slide" type="slide" damping="1" frictionloss="0.2" axis="1 0 0" />
      <geom size="0.1 0.06 0.04" type="box" contype="0" conaffinity="0" rgba="0.1 0.4 0.8 1" mass="1" />
    </body>
  </worldbody>

  <actuator>
    <motor name="motor" joint="slide" ctrlrange="-20 20" />
  </actuator>
</mujoco>