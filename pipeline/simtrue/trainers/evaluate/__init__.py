"""`simtrue evaluate`: a policy under the dynamics that it may meet, and what its failures have in common."""
