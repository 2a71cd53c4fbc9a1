"""`stacks` and `attach` on a job that we did not start, through an ephemeral container."""
