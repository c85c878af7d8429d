"""The `identify` stage: what to fit, by which predictor, and the estimate."""
