"""Logs: importing them, reading them, and aligning them into the segments that are fitted.

`align` is the stage. It takes each log through these modules:

    read       a Parquet file as columns of floats
    signals    columns to the model's channels, in SI
    segments   the channels to repaired segments, by way of `runs`, `cleaning`, `clocks` and `gaps`
    holdout    segments to fit, and segments held out for the verdict
    sampling   each channel's period, jitter, dropouts and quantum

`data` holds the result's types, and `mistakes` checks the result against the model. `importing` turns the files that
`formats` can read into Parquet logs.
"""
