<mujoco model="arm">
  <!-- A seven-joint arm with position servos. The values are first guesses. -->
  <compiler angle="radian"/>

  <option timestep="0.002" integrator="implicitfast"/>

  <default>
    <joint range="-2.5 2.5" armature="0.05" damping="0.5" frictionloss="0.3"/>
    <geom size="0.04" type="capsule" contype="0" conaffinity="0" rgba="0.9 0.5 0.1 1"/>
  </default>

  <worldbody>
    <body name="link1" pos="0 0 0.05">
      <joint name="base_yaw" armature="0.050763780683366136" damping="0.9333908313197838" frictionloss="0.18341446547028062"/>
      <geom fromto="0 0 0 0.02 0 0.12" mass="2"/>
      <body name="link2" pos="0 0 0.12">
        <joint name="shoulder" armature="0.09319902708391528" damping="0.38417531976962177" frictionloss="0.27125391202132515" axis="0 1 0"/>
        <geom fromto="0 0 0 0.02 0 0.3" mass="1.8"/>
        <body name="link3" pos="0 0 0.3">
          <joint name="upper_roll" armature="0.07874123290235185" damping="0.4407882169612147" frictionloss="0.32184924128329084"/>
          <geom fromto="0 0 0 0.02 0 0.1" mass="1.2"/>
          <body name="link4" pos="0 0 0.1">
            <joint name="elbow" armature="0.025959728710466496" damping="0.7111544199127768" frictionloss="0.31574675878008507" axis="0 1 0"/>
            <geom fromto="0 0 0 0.02 0 0.25" mass="1.1"/>
            <body name="link5" pos="0 0 0.25">
              <joint name="fore_roll" armature="0.03948143242636912" damping="0.7453489403620848" frictionloss="0.22871053958964155"/>
              <geom fromto="0 0 0 0.02 0 0.08" mass="0.7"/>
              <body name="link6" pos="0 0 0.08">
                <joint name="wrist" armature="0.04688899769643044" damping="0.30138130284060427" frictionloss="0.2618374952818398" axis="0 1 0"/>
                <geom fromto="0 0 0 0.02 0 0.1" mass="0.5"/>
                <body name="link7" pos="0 0 0.1">
                  <inertial pos="0.01 0 0.03" quat="0.16018224300696726 -0 -0.9870874576374967 0" mass="0.3" diaginertia="0.00047463958626958904 0.00047463958626958904 0.00021804062059561642"/>
                  <joint name="flange" armature="0.03315744653349148" damping="0.35956478285984655" frictionloss="0.4244422710247527"/>
                  <geom fromto="0 0 0 0.02 0 0.06" mass="0.3"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="base_yaw" joint="base_yaw" kp="60" kv="3"/>
    <position name="shoulder" joint="shoulder" kp="90" kv="4.5"/>
    <position name="upper_roll" joint="upper_roll" kp="40" kv="2"/>
    <position name="elbow" joint="elbow" kp="60" kv="3"/>
    <position name="fore_roll" joint="fore_roll" kp="20" kv="1"/>
    <position name="wrist" joint="wrist" kp="20" kv="1"/>
    <position name="flange" joint="flange" kp="10" kv="0.5"/>
  </actuator>
</mujoco>
