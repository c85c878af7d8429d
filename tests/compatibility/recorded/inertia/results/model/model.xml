<mujoco model="MuJoCo Model">
  <option integrator="implicitfast"/>

  <worldbody>
    <body pos="0.15 0 0.05">
      <joint name="yaw" armature="0.01" damping="0.05"/>
      <geom size="0.03" contype="0" mass="0.2"/>
      <body pos="0.15 0 0.05">
        <joint name="pitch" armature="0.01" damping="0.05" axis="0 1 0"/>
        <geom size="0.03" contype="0" mass="0.2"/>
        <body name="load" pos="0.05 0 0" simple="false">
          <inertial pos="0.04514454803731483 -0.02145626270040076 0.03172743845437616" quat="0.7464368966207072 -0.5542880109776469 -0.1375882581311727 -0.3415643884747375" mass="0.8513538692103011" diaginertia="0.005492595019040656 0.008717106459243772 0.008990724222181614"/>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="yaw" joint="yaw" kp="12" kv="0.4"/>
    <position name="pitch" joint="pitch" kp="12" kv="0.4"/>
  </actuator>
</mujoco>
