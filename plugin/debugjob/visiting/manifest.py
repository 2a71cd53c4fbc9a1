"""The ephemeral container. It has the rights of the container that it visits, and no more."""

import json

from debugjob.submit.values import random_suffix
from debugjob.visiting.hosts import Host
from debugjob_api.protocol.messages import POD_UID_VARIABLE, Json
from debugjob_api.protocol.visits import COMMAND, VISIT_VARIABLE, VisitConfig

_INHERITED = ("capabilities", "seLinuxOptions", "seccompProfile", "appArmorProfile", "runAsNonRoot")
_NONROOT_USER = 65532


def visitor(host: Host, config: VisitConfig, image: str, user: list[int] | None) -> Json:
    purpose = "attach" if config["mayEnter"] else "stacks"
    return {
        "name": f"debugjob-{purpose}-{random_suffix()}",
        "image": image,
        "command": COMMAND,
        "targetContainerName": host.container["name"],
        "env": [
            config_variable(config),
            {"name": POD_UID_VARIABLE, "value": host.pod["metadata"]["uid"]},
        ],
        "securityContext": _security(host, config["hasSysPtrace"], user),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def config_variable(config: VisitConfig) -> Json:
    return {"name": VISIT_VARIABLE, "value": json.dumps(config, sort_keys=True)}


def _security(host: Host, has_sys_ptrace: bool, user: list[int] | None) -> Json:
    fixed = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True}
    if has_sys_ptrace:  # Only root gets to use a capability.
        return {
            **fixed,
            "runAsUser": 0,
            "runAsNonRoot": False,
            "capabilities": {"add": ["SYS_PTRACE"]},
        }
    own = host.container.get("securityContext", {})
    effective = {**host.pod["spec"].get("securityContext", {}), **own}
    reported = host.status.get("user", {}).get("linux", {})
    guess = _NONROOT_USER if effective.get("runAsNonRoot") else 0
    uid, gid = user or (
        effective.get("runAsUser", reported.get("uid", guess)),
        effective.get("runAsGroup", reported.get("gid", 0)),
    )
    # ptrace wants every capability that the traced process has. One that is not root has none.
    security = {key: own[key] for key in _INHERITED if key in own}
    if uid:
        security["capabilities"] = {"drop": ["ALL"]}
    elif "CAP_SYS_ADMIN" in security.get("capabilities", {}).get("add", []):
        del fixed["allowPrivilegeEscalation"]  # The API refuses the two together.
    return {**security, **fixed, "runAsUser": uid, "runAsGroup": gid}
