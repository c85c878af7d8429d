<mujoco model="MuJoCo Model">
  <option timestep="0.002" integrator="implicitfast"/>

  <worldbody>
    <body name="trunk">
      <inertial pos="0 0 0" mass="5" diaginertia="0.1 0.1 0.1"/>
      <freejoint/>
      <body name="arm">
        <inertial pos="0 0 -0.3" mass="1" diaginertia="0.01 0.01 0.01"/>
        <joint name="hinge" armature="0.02972796860299956" damping="0.17080075898474062" axis="0 1 0"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="drive" joint="hinge" ctrlrange="-2 2" gear="2"/>
  </actuator>
</mujoco>
