<mujoco model="MuJoCo Model">
  <option timestep="0.002" integrator="implicitfast"/>

  <worldbody>
    <body name="arm">
      <inertial pos="0 0 -0.3" mass="1" diaginertia="0.01 0.01 0.01"/>
      <joint name="hinge" armature="0.0300063554087978" damping="0.1733899442666281" axis="0 1 0"/>
    </body>
  </worldbody>

  <actuator>
    <motor name="drive" joint="hinge"/>
  </actuator>
</mujoco>
