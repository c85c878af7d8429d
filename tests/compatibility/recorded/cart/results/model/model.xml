<mujoco model="cart">
  <!-- A cart on a rail, pushed by a motor. The values are first guesses. -->
  <option timestep="0.002" integrator="implicitfast"/>

  <worldbody>
    <geom name="rail" size="1.5 0.02 0.01" type="box" contype="0" conaffinity="0" rgba="0.6 0.6 0.6 1"/>
    <body name="cart" pos="0 0 0.06">
      <inertial pos="0 0 0" mass="1.3500548728540689" diaginertia="0.0023400951129470527 0.005220212175035734 0.006120248756938446"/>
      <joint name="slide" type="slide" damping="2.4002742706819165" frictionloss="0.549862259244924" axis="1 0 0"/>
      <geom size="0.1 0.06 0.04" type="box" contype="0" conaffinity="0" rgba="0.1 0.4 0.8 1" mass="1"/>
    </body>
  </worldbody>

  <actuator>
    <general name="motor" joint="slide" nsample="16" interp="linear" delay="0.012010564626782537" ctrlrange="-20 20" dyntype="filterexact" dynprm="0.024972599526614153" actearly="true"/>
  </actuator>
</mujoco>
