<mujoco model="MuJoCo Model">
  <option timestep="0.002" integrator="implicitfast"/>

  <worldbody>
    <body name="arm">
      <joint name="hinge" armature="0.03" damping="0.17" axis="0 1 0"/>
      <geom name="rod" size="0.02" fromto="0 0 0 0 0 -0.5499374918272777" type="capsule"/>
    </body>
  </worldbody>

  <actuator>
    <position name="drive" joint="hinge" kp="5"/>
  </actuator>
</mujoco>
