"""Starts the operator: `python -m debugjob_operator`."""

import gc
import sys

import kopf

from debugjob_operator.kopf_shell.handlers import build_registry
from debugjob_operator.reconciler.settings import Settings


def main() -> None:
    try:
        settings = Settings.from_environment()
    except ValueError as error:
        sys.exit(f"error: {error}")
    kopf.configure(log_format=kopf.LogFormat.JSON if settings.logs_json else kopf.LogFormat.FULL)
    # A full collection holds all sessions up, for 0.2 s with hundreds of pods.
    gc.freeze()
    gc.set_threshold(5000)
    kopf.run(
        registry=build_registry(settings),
        clusterwide=not settings.namespaces,
        namespaces=settings.namespaces,
        standalone=True,  # Or another team's peering object could pause this operator.
    )


if __name__ == "__main__":
    main()
