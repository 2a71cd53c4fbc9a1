"""Removes what would end a pause, run the code again, or lead traffic to the copy."""

from debugjob_api.objects import containers_of
from debugjob_api.protocol.messages import Json

_LONGEST_GRACE_SECONDS = 30
_PROBES = ("livenessProbe", "startupProbe", "readinessProbe")
_RERUNS = {
    "backoffLimit",
    "backoffLimitPerIndex",
    "podFailurePolicy",
    "failurePolicy",
    "successPolicy",
    "restartPolicy",
    "elasticPolicy",
    "activeDeadlineSeconds",
    "ttlSecondsAfterFinished",
    "schedule",
    "suspend",
}


def make_pausable(pod: Json, main: Json, keeps_host_network: bool) -> list[str]:
    changes = []
    for container in containers_of(pod):
        # An init sidecar's startup probe is what makes the program wait for it.
        is_init = not any(container is each for each in pod["containers"])
        fatal = [key for key in _PROBES if not (is_init and key == "startupProbe")]
        restarts = [] if is_init else ["restartPolicy", "restartPolicyRules"]
        if removed := [key for key in fatal + restarts if container.pop(key, None)]:
            changes.append(f"container {container['name']}: {', '.join(removed)} removed")
        for port in container.get("ports", []):
            if number := port.pop("hostPort", None):
                changes.append(f"container {container['name']}: hostPort {number} removed")
    if (policy := pod.pop("restartPolicy", "Never")) != "Never":
        changes.append(f"restartPolicy {policy}: removed, so that the code runs once")
    if pod.pop("activeDeadlineSeconds", None):
        changes.append("activeDeadlineSeconds: removed; --session-timeout is the limit")
    if (grace := pod.get("terminationGracePeriodSeconds", 0)) > _LONGEST_GRACE_SECONDS:
        pod["terminationGracePeriodSeconds"] = _LONGEST_GRACE_SECONDS
        changes.append(f"terminationGracePeriodSeconds: {_LONGEST_GRACE_SECONDS}, not {grace}")
    if not keeps_host_network and pod.pop("hostNetwork", None):
        changes.append("hostNetwork: removed; to keep it, add --allow-host-network")
    main.pop("terminationMessagePath", None)
    return changes


def left_behind(spec: object) -> list[str]:
    """The workload's own settings, above its templates, that a session does not have."""
    if isinstance(spec, list):
        return [each for item in spec for each in left_behind(item)]
    if not isinstance(spec, dict) or "containers" in spec:
        return []
    own = [key for key, value in spec.items() if key in _RERUNS and value]
    return own + [
        each for key, item in spec.items() if key not in own for each in left_behind(item)
    ]
