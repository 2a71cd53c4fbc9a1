"""Why a workload does not run: pure rules over a snapshot, for `diagnose` and for the operator."""
