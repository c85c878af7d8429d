# The example robots. Their logs are simulated, by the `simulate` stage of dvc.yaml. docs/settings.md lists every key.
robots:
  cart:
    model: models/cart.xml
    logs: data/cart  # its columns are named as channels, so it needs no `signals`
    parameters:
      body.cart.mass: {scale_bounds: [0.5, 2]}
      joint.slide.damping: {}
      joint.slide.frictionloss: {}
      actuator.motor.delay: {bounds: [0, 0.05]}
      actuator.motor.lag: {bounds: [0, 0.1]}
      signal.qvel.slide.lag: {bounds: [0, 0.05]}

  arm:
    model: models/arm.xml
    logs: data/arm
    signals:
      ctrl.*: q_des.*
      qpos.*: q.*
    parameters:
      joint.*.armature: {}
      joint.*.damping: {}
      joint.*.frictionloss: {}
      body.link7.mass: {measured: 0.3, sigma: 0.002}

  quadruped:
    model: models/quadruped.xml
    logs: data/quadruped
    rig:  # the model floats and has torque motors; the robot was on a stand, under its own PD loop
      fix: {trunk: {pos: [0, 0, 1]}}
      pd: {"*": {kp: 25, kd: 0.6}}
    signals:
      ctrl.*: q_des.*
      qpos.*: q.*
    parameters:
      joint.*.armature: {}
      joint.*.damping: {}
      joint.*.frictionloss: {}
      geom.*_foot.friction: {randomize: [0.4, 1.0], shared: true, reason: Floors vary.}

  quadrotor:
    model: models/quadrotor.xml
    logs: data/quadrotor  # it flew in gusts, and the commands are its autopilot's answer to them
    total_mass: {measured: 0.5, sigma: 0.001}
    parameters:
      body.drone.inertia: {}
      actuator.*.strength: {shared: true}
      actuator.*.lag: {bounds: [0, 0.1], shared: true}
