<mujoco model="MuJoCo Model">
  <option timestep="0.002" integrator="implicitfast" />

  <worldbody>
    <body name="arm">
      <inertial pos="0 0 -0.3" mass="1" diaginertia="0.01 0.01 0.01" />
      <joint name="hinge" armature="0.05" damping="0.1" frictionloss="0.1" axis="0 1 0" />
    </body>
  </worldbody>

  <actuator>
    <motor name="drive" joint="hinge" />
  </actuator>
</mujoco>