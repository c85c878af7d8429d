"""One forward selection of terms: rank them by the score test, refit the best few, and accept by cross-validation.

`auto` repeats it until nothing is accepted. The test for missing parameters and `validate` take one step of it.
"""
