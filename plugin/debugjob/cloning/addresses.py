"""Finds the original's addresses in a piece of text, and puts the copy's in their place.

A workload called `vllm` also runs `python -m vllm.entrypoints`, so a bare name counts as an address
only where one is expected.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial

from debugjob.cloning.controller_variables import WORKLOAD
from debugjob.workloads.parts import Part
from debugjob_api import names
from debugjob_api.host_groups import HostGroup, group_of

_START = r"(?:(?<![\w./-])|(?<=://)|(?<=:-))"  # Not inside a word or a path; ${X:-here} is fine.
_END = r"(?![\w-]|\.\w)"
_VARIABLE = r"\$\(\w+\)|\$\{\w+\}|\$\w+"
_ADDRESS_WORD = (
    r"(?:addr(?:ess)?|host(?:name)?|endpoint|url|uri|ip|server|master|leader|head|coordinator|peer"
    r"|seed|service|svc|subdomain|dns)(?:e?s)?(?:[-_]name)?"
)
_NAMES_AN_ADDRESS = re.compile(rf"(?:^|[\W_]){_ADDRESS_WORD}$", re.IGNORECASE)
_LEADS_TO_ADDRESS = re.compile(
    rf"""(://|@|[\W_]{_ADDRESS_WORD}["']?(?:\s*[=:]-?\s*|\s+)["']?"""
    r"""|\b(?:nslookup|ping|dig|nc|getent\ a?hosts|curl|wget|ssh)(?:\ +-\S+)*\ +["']?)$""",
    re.IGNORECASE,
)
_PORT = re.compile(r":[\d$]")


class Addresses:
    def __init__(
        self,
        parts: list[Part],
        groups: list[HostGroup],
        workload: str,
        services: dict[str, int],
        namespaces: Iterable[str],
    ) -> None:
        """`services` gives the host that stands for each Service of the original."""
        self.found: set[str] = set()
        self._groups, self._workload, self._services = groups, workload, services
        spaces = "|".join(map(re.escape, namespaces)) or "default"
        suffix = rf"(?P<suffix>\.(?:[\w-]+|{_VARIABLE})\.svc(?:\.[\w.-]*\w)?|\.(?:{spaces}))?"
        service = "|".join(map(re.escape, sorted(services, key=len, reverse=True))) or "(?!)"
        domain = rf"(?:{service}|{_VARIABLE})"
        self._rules: list[tuple[re.Pattern[str], Callable[[re.Match[str], bool], str]]] = []
        first = 0
        for part in parts:
            pattern = rf"{_START}{part.host_pattern}(?P<domain>\.{domain})??{suffix}{_END}(?!\.\$)"
            if part.host_pattern:
                self._rules.append((re.compile(pattern), partial(self._pod, part, first)))
            first += part.count
        built = rf"(?P<host>[)}}\d]|\$\w+)\.(?:{service}){suffix}{_END}"
        self._rules.append((re.compile(built), lambda match, _: f"{match['host']}.{WORKLOAD}"))
        bare = rf"{_START}(?P<service>{service}){suffix}{_END}"
        self._rules.append((re.compile(bare), self._service))

    def rewrite(self, text: str, label: str = "") -> str:
        """`label` is the name of the variable, or the flag before the word."""
        expects_address = bool(_NAMES_AN_ADDRESS.search(label))

        def replace(rule: Callable[[re.Match[str], bool], str], match: re.Match[str]) -> str:
            if (new := rule(match, expects_address)) != match[0]:
                self.found.add(match[0])
            return new

        for pattern, rule in self._rules:
            text = pattern.sub(partial(replace, rule), text)
        return text

    def address(self, host: int) -> str:
        return f"{self._host_name(host)}.{WORKLOAD}"

    def _host_name(self, host: int) -> str:
        last = self._groups[-1]
        host = min(host, last.first + last.count - 1)
        return group_of(self._groups, host).host_name(WORKLOAD, self._workload, host)

    def _pod(self, part: Part, first: int, match: re.Match[str], expects_address: bool) -> str:
        ordinal = match.groupdict().get("ordinal") or "0"
        is_qualified = match["domain"] or match["suffix"]
        # A PyTorchJob has a Service for each pod, so its bare names are addresses.
        is_service = "training.kubeflow.org/job-name" in part.marks
        is_address = is_qualified or is_service or _is_expected(match, expects_address)
        if not is_address and "hostname" not in match.string.lower():
            return match[0]  # Perhaps a model's name.
        if ordinal.isdecimal():
            name = self._host_name(first + max(int(ordinal) - part.first_ordinal, 0))
        elif self._workload == names.JOB:
            name = f"{group_of(self._groups, first).job_name(WORKLOAD)}-{ordinal}"
        else:
            name = f"{WORKLOAD}-0-{ordinal}"
        return f"{name}.{WORKLOAD}" if is_address else name

    def _service(self, match: re.Match[str], expects_address: bool) -> str:
        if match["suffix"] or _is_expected(match, expects_address):
            return self.address(self._services[match["service"]])
        return match[0]


def _is_expected(match: re.Match[str], expects_address: bool) -> bool:
    before = match.string[max(match.start() - 100, 0) : match.start()]
    has_port = _PORT.match(match.string, match.end())
    return bool(expects_address or has_port or _LEADS_TO_ADDRESS.search(f" {before}"))
