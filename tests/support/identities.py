"""Users with fewer rights than the cluster's administrator."""

import json

from tests.cluster import access
from tests.support.proxy import cluster_config


def kubeconfig_with(ws, *cluster_roles, rules=(), name="user"):
    """Of a service account that has just these roles and rules, in the workspace's namespace."""
    ws.kubectl("create", "serviceaccount", name)
    account = f"--serviceaccount={ws.namespace}:{name}"
    for role in cluster_roles:
        ws.kubectl("create", "rolebinding", f"{name}-{role}", f"--clusterrole={role}", account)
    for index, (verbs, resources) in enumerate(rules):
        ws.kubectl(
            "create", "role", f"{name}-{index}", f"--verb={verbs}", f"--resource={resources}"
        )
        ws.kubectl("create", "rolebinding", f"{name}-{index}", f"--role={name}-{index}", account)
    config = cluster_config()
    token = access.kubectl("create", "token", "-n", ws.namespace, name).stdout.strip()
    config["users"][0]["user"] = {"token": token}
    path = ws.folder.parent / f"{name}.kubeconfig"
    path.write_text(json.dumps(config))
    return {"KUBECONFIG": str(path)}
