"""`simtrue validate`: whether new logs come from the robot that was identified, and stay within what was recorded.

A real robot's residuals are never white, so no textbook threshold applies. Each test is therefore run on the fit's own
data too, and a new log is held against how much that data differs from itself.
"""
