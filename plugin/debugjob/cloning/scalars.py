"""Reads numbers and truth values that were saved as text, as a template with quotes leaves them."""

import re
from typing import Any

from debugjob.cloning.checks import COUNTS
from debugjob.workloads.parts import Misshapen, Path

_NUMBER = re.compile(
    r"\w+(Seconds|Threshold)|(container|host)Port|runAs(User|Group)|fsGroup|supplementalGroups"
    r"|defaultMode|weight|maxSkew|minDomains|priority|backoffLimit\w*|ttlSecondsAfterFinished"
    r"|(job|pod)Index"
)
_TRUTH = re.compile(
    r"host(Network|PID|IPC|Users)|readOnly(RootFilesystem)?|privileged|allowPrivilegeEscalation"
    r"|runAsNonRoot|optional|suspend|stdin(Once)?|tty|automountServiceAccountToken"
    r"|enableServiceLinks|shareProcessNamespace|setHostnameAsFQDN"
)
_LEFT_ALONE = {
    "metadata",
    "selector",
    "nodeSelector",
    "matchLabels",
    "requests",
    "limits",
    "volumeAttributes",
    "options",
    "elasticPolicy",
}


def settled(value: Any, path: Path) -> Any:
    key = str(path[-2] if isinstance(path[-1], int) else path[-1])
    if isinstance(value, dict) and not _NUMBER.fullmatch(key):
        return {k: v if k in _LEFT_ALONE else settled(v, (*path, k)) for k, v in value.items()}
    if isinstance(value, list) and (key == "supplementalGroups" or not _NUMBER.fullmatch(key)):
        return [settled(item, (*path, index)) for index, item in enumerate(value)]
    text = str(value).strip()
    if _TRUTH.fullmatch(key):
        if text.lower() not in ("true", "false"):
            raise Misshapen(path, f"should be true or false, and is {text[:60]}")
        return text.lower() == "true"
    is_mode = key == "defaultMode" or (key == "mode" and "items" in path)
    is_number = is_mode or _NUMBER.fullmatch(key)
    # A port may be a name, and --hosts may stand in for a count.
    if (is_number or key in (*COUNTS, "port")) and re.fullmatch(r"-?[0-9]{1,19}(\.0*)?", text):
        is_octal = is_mode and re.fullmatch(r"0[0-7]+", text)
        return int(text.partition(".")[0], 8 if is_octal else 10)
    if is_number:
        raise Misshapen(path, f"should be a whole number, and is {text[:60]}")
    return value
