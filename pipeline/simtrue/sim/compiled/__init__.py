"""Rollouts of hinges and slides on a fixed base, compiled for this processor. They give MuJoCo's numbers, sooner.

    scalars, tensors      record what a Python function computes
    kernels, driver.ll    turn that into machine code, which works on four simulations at once
    program, streams      a list of calls of such kernels, and the arrays that they read and write
    bodies, joints, tree  the physics of one step
    sensors               what the sensors on a link read
    drives                the optional effects, from their own source
    mechanism, assembly   what a model must be like, and its program
    rollout, unsupported  the entry, and how it declines
    stepper               the effects alone, between MuJoCo's steps under a policy

Any other model runs in MuJoCo, and so does the verdict on `model.xml`. docs/method.md says more.
"""
