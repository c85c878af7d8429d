"""Logs: importing them, reading them, and aligning them into the segments that are fitted.

`align` is the stage. It takes each log through these modules:

    read       a Parquet file as columns of floats
    signals    columns to the model's channels, in SI
    frozen     without velocities that a driver fills with a constant
    segments   the channels to repaired segments, by way of `runs`, `cleaning`, `overflow`, `clocks` and `gaps`
    turns      refusing hinges that read whole turns off
    summary    the repairs and warnings of all logs, as one finding per cause
    copies     without what another log holds too
    rests      without long standstills
    holdout    segments to fit, and segments held out for the verdict
    sampling   each channel's period, jitter, dropouts and quantum

`data` holds the result's types, and `mistakes` checks the result against the model. `importing` turns the files that
`formats` can read into Parquet logs.
"""
