"""Manifests of plain workloads, as people apply them with kubectl."""

import textwrap


def container(image, code, name="main", **fields):
    command = ["python", "-u", "-c", textwrap.dedent(code)]
    return {"name": name, "image": image, "command": command, **fields}


def template(*containers, labels=None, **pod):
    spec = {"containers": list(containers), "terminationGracePeriodSeconds": 1, **pod}
    return {"metadata": {"labels": labels or {}}, "spec": spec}


def resource(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def job(name, pod, hosts=1, **spec):
    pod["spec"].setdefault("restartPolicy", "Never")
    if hosts > 1:
        spec |= {"completionMode": "Indexed", "completions": hosts, "parallelism": hosts}
    return resource("batch/v1", "Job", name, spec={"backoffLimit": 0, **spec, "template": pod})


def replicated(kind, name, pod, replicas=1, **spec):
    pod["metadata"]["labels"].setdefault("app", name)
    selector = {"matchLabels": pod["metadata"]["labels"]}
    spec |= {"replicas": replicas, "selector": selector, "template": pod}
    return resource("apps/v1", kind, name, spec=spec)


def service(name, selector, port=8000, **spec):
    spec |= {"selector": selector, "ports": [{"port": port}]}
    return resource("v1", "Service", name, spec=spec)


def listed(*manifests):
    return {"apiVersion": "v1", "kind": "List", "items": list(manifests)}


def with_script(main, name="code", path="/app"):
    """The fields of a pod whose container has a ConfigMap's files, as if they were the image's."""
    main["volumeMounts"] = [{"name": name, "mountPath": f"{path}/train.py", "subPath": "train.py"}]
    return {"volumes": [{"name": name, "configMap": {"name": name}}]}
