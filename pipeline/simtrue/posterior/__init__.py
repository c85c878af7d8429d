"""The cost around a point as a quadratic in blocks of the data, and the statistics that follow from it."""
