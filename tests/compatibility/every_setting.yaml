# One robot with every setting of the released commit, in long and short forms. Its files do not exist.
model: absent.xml
logs: other
parameters:
  joint.a.damping: {bounds: [0, 1], start: 0.2, prior: {mean: 0.2, sigma: 0.1}, randomize: [0.1, 0.3]}
  joint.*.armature: {scale_bounds: [0.5, 2], shared: true}
  joint.b.damping: {tie: {to: joint.a.damping, scale: 2}}
  body.a.mass: {measured: 1.2, sigma: 0.01}
  body.b.mass: {fixed: 0.4, reason: It was weighed.}
  body.c.mass:
  custom.slope: {adapt: [-0.1, 0.1], unit: rad}
time: {column: stamp, unit: ms, split_by: episode}
signals:
  qpos.a: {column: angles, index: 0, unit: deg, scale: -1, offset: 0.1, weight: 2, time_offset: auto}
  qpos.b: {column: travel, from: [-100, 100], to: range, time_offset: 0.01}
  ctrl.a: {from: [0, 1], to: [-2, 2]}
  qvel.a: speed
holdout: [test_*]
conditions:
  loaded_*: {model: loaded.xml, weight: 0.5, values: {body.b.mass: 0.9}}
  light_*: {body.b.mass: 0.1}
rig:
  fix: {trunk: {pos: [0, 0, 1], quat: [1, 0, 0, 0]}}
  pd: {"*": {kp: 20, kd: 0.5}}
plugins:
  parameters: {custom.length: plugin.py:set_length}
  transform: plugin.py:transform
  controller: plugin.py:controller
fleet: {first: first/*, second: [second/*, spare/*]}
metadata: {site: lab, firmware: [1, 2]}
align: {gap: 0.1, remove_spikes: false, remove_repeats: false}
identify: {solver: cma, window: 0.5, max_iterations: 10, seed: 1}
intervals: {min_blocks: 4}
ranges: {floor: 0.05, coverage: 0.8, samples: 20}
verdict:
  min_holdout_seconds: 0.5
  max_nrmse: 0.2
  max_missing_share: 0.8
  horizon: 1
  max_bias: {qpos.*: 0.01}
  max_noise: {qpos.*: 0.01}
  max_correlated: {qpos.*: 0.01}
  max_correlation_time: {qpos.*: 0.1}
  max_autocorrelation: {qpos.*: 0.5}
  max_error: {qpos.*: 0.02}
report: {video: true}
excite:
  centre: {a: 0.1}
  reach: {"*": 0.5}
  max_velocity: {"*": 2}
  max_force: {"*": 10}
  band: [0.5, 3]
  noise: 0.001
