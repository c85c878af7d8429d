"""One robot and many parameter sets, forward in time. It knows nothing of fitting."""
