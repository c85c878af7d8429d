"""The training distribution and its calibration."""
