"""Large batches that have contacts, on a GPU, through MJX. The effects run from their own source, under JAX.

choice    whether a batch is to run there; it imports JAX only for one that is large enough
worlds    a batch's models and data on the device
rollout   replays of logged commands; `trainers.evaluate.batch_mjx` runs a policy's robots
"""
