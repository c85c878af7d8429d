<mujoco model="MuJoCo Model">
  <option timestep="0.002" integrator="implicitfast" />

  <worldbody>
    <body name="upper">
      <inertial pos="0 0 -0.15" mass="1" diaginertia="0.01 0.01 0.01" />
      <joint name="shoulder" armature="0.02" damping="0.1" axis="0 1 0" />
      <body name="forearm" pos="0 0 -0.3">
        <inertial pos="0 0 -0.1" mass="0.5" diaginertia="0.005 0.005 0.005" />
        <joint name="elbow" armature="0.01" damping="0.1" axis="0 1 0" />
        <body name="payload" pos="0 0 -0.25">
          <inertial pos="0 0 0" mass="0.001" diaginertia="1e-09 1e-09 1e-09" />
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="shoulder" joint="shoulder" />
    <motor name="elbow" joint="elbow" />
  </actuator>
</mujoco>