# The stages from `inputs` to `publish` are written by `simtrue init`; stages of your own may stand beside them.
# `inputs` always runs. It hashes what DVC cannot see (includes, meshes, the installed code) and gives each later
# stage only its own settings, so that a stage reruns only when something that it reads has changed.
stages:
  simulate:
    foreach: [cart, arm, quadruped, quadrotor]
    do:
      cmd: python models/simulate_logs.py ${item} data/${item}
      deps:
        - models/simulate_logs.py
        - models/${item}.xml
      outs:
        - data/${item}
  inputs:
    foreach: ${robots}
    do:
      cmd: simtrue stage inputs ${key}
      always_changed: true
      deps:
        - ${item.logs}
      outs:
        - results/${key}/work/inputs/align.json
        - results/${key}/work/inputs/identify.json
        - results/${key}/work/inputs/intervals.json
        - results/${key}/work/inputs/ranges.json
        - results/${key}/work/inputs/manifest.json
        - results/${key}/work/inputs/publish.json
  align:
    foreach: ${robots}
    do:
      cmd: simtrue stage align ${key}
      deps:
        - results/${key}/work/inputs/align.json
      outs:
        - results/${key}/work/align.npz
  identify:
    foreach: ${robots}
    do:
      cmd: simtrue stage identify ${key}
      deps:
        - results/${key}/work/inputs/identify.json
        - results/${key}/work/align.npz
      outs:
        - results/${key}/work/identify.npz
  intervals:
    foreach: ${robots}
    do:
      cmd: simtrue stage intervals ${key}
      deps:
        - results/${key}/work/inputs/intervals.json
        - results/${key}/work/align.npz
        - results/${key}/work/identify.npz
      outs:
        - results/${key}/work/intervals.npz
  ranges:
    foreach: ${robots}
    do:
      cmd: simtrue stage ranges ${key}
      deps:
        - results/${key}/work/inputs/ranges.json
        - results/${key}/work/align.npz
        - results/${key}/work/identify.npz
        - results/${key}/work/intervals.npz
      outs:
        - results/${key}/work/ranges.npz
  manifest:
    foreach: ${robots}
    do:
      cmd: simtrue stage manifest ${key}
      deps:
        - results/${key}/work/inputs/manifest.json
        - results/${key}/work/align.npz
        - results/${key}/work/identify.npz
        - results/${key}/work/intervals.npz
        - results/${key}/work/ranges.npz
      outs:
        - results/${key}/manifest.json
        - results/${key}/report.html
        - results/${key}/model:
            persist: true
      metrics:
        - results/${key}/metrics.json:
            cache: false
      plots:
        - results/${key}/plots/cost.csv:
            cache: false
            x: iteration
            y: nrmse
        - results/${key}/plots/horizon.csv:
            cache: false
            x: seconds
            y: rms
            template: scatter
  publish:
    foreach: ${robots}
    do:
      cmd: simtrue stage publish ${key}
      deps:
        - results/${key}/work/inputs/publish.json
        - results/${key}/manifest.json
      outs:
        - results/${key}/work/published.json:
            cache: false
