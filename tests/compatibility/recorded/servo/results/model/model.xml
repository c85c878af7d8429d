<mujoco model="MuJoCo Model">
  <option timestep="0.002" integrator="implicitfast"/>

  <worldbody>
    <body name="arm">
      <inertial pos="0 0 -0.3" mass="1" diaginertia="0.01 0.01 0.01"/>
      <joint name="hinge" ref="1.5014243394531175" springref="1.5014243394531175" armature="0.03" damping="0.17002419463835566" axis="0 1 0"/>
    </body>
  </worldbody>

  <actuator>
    <general name="drive" joint="hinge" nsample="16" interp="linear" delay="0.012015633188897153" forcerange="-30 30" dyntype="filterexact" dynprm="0.019979889593455803" actearly="true" input="pos" biastype="affine" gainprm="15.999972560661032" biasprm="0 -15.999972560661032 -0.5"/>
  </actuator>
</mujoco>
