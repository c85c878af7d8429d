<mujoco model="MuJoCo Model">
  <option integrator="implicitfast" />

  <worldbody>
    <body pos="0.15 0 0.05">
      <joint name="yaw" armature="0.01" damping="0.05" />
      <geom size="0.03" contype="0" mass="0.2" />
      <body pos="0.15 0 0.05">
        <joint name="pitch" armature="0.01" damping="0.05" axis="0 1 0" />
        <geom size="0.03" contype="0" mass="0.2" />
        <body name="load" pos="0.05 0 0">
          <inertial pos="0 0 0" mass="0.7" fullinertia="0.005 0.006 0.007 0 0 0" />
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="yaw" joint="yaw" kp="12" kv="0.4" />
    <position name="pitch" joint="pitch" kp="12" kv="0.4" />
  </actuator>
</mujoco>