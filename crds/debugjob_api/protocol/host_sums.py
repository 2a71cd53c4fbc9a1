"""The number of a host whose Job does not begin at host 0.

Kubernetes copies the sum wherever a template has $(DEBUGJOB_HOST), and the agent works it out.
"""

from __future__ import annotations

import re

_SUM = re.compile(r"<debugjob host (\d+)\+(\d+)>")


def host_sum(first: int, index: str) -> str:
    return f"<debugjob host {first}+{index}>"


def add_up(text: str) -> str:
    return _SUM.sub(lambda match: str(int(match[1]) + int(match[2])), text)
