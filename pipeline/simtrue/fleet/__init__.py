"""Several units of one design: each is fitted alone, and the fits are then pooled."""
