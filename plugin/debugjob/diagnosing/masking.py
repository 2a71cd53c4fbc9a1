"""Hides values that look like secrets, so that a report can be pasted and an archive shared."""

import re
from typing import Any

MASK = "[masked]"

_SECRET_WORD = (
    r"(?:passw(?:or)?d|passphrase|secret|credentials?|authorization|(?<![a-z])(?:pass|pwd|pat|dsn)"
    r"|token|(?:api|access|private|secret|account|license|auth|encryption|signing)[-_]?key"
    r"|(?<=[-_])key|connection[-_]?string)"
)
_SECRET_NAME = re.compile(rf"{_SECRET_WORD}(?![a-z])", re.IGNORECASE)
_NAMES_A_PLACE = re.compile(r"[-_](file|path|dir|name|ref)$|^(eos|bos|pad|max|num)_", re.IGNORECASE)
_HARMLESS = re.compile(
    r"\d{0,5}|true|false|none|\$.*|/[\w.-]+/[\w./-]+|<.*>|\[masked\]", re.IGNORECASE
)
# NAME=value, "name": "value" and --name value.
_ASSIGNMENT = re.compile(
    rf"""({_SECRET_WORD}\\?["']?\ ?(?:=|:(?=\ ?\\?["'])|:(?=\ \S+\s*$))\ ?\\?["']?
        |(?<![\w-])--[\w-]{{0,40}}?{_SECRET_WORD}\ +["']?)
    ([^\s"'&,;\\]+)""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_SHAPES = re.compile(
    r"""-----BEGIN\ [A-Z ]*PRIVATE\ KEY-----.*?(?:-----END\ [A-Z ]*PRIVATE\ KEY-----|\Z)
    |\b(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}
      |xox[abprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}
      |eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)
    |(?:(?<=Bearer\ )|(?<=:\ Basic\ ))[\w.~+/=-]{8,}
    |(?:(?<=Signature=)|(?<=[?&]sig=))[^\s&"']+
    |(?<=hooks\.slack\.com/services/)\S+""",
    re.VERBOSE | re.DOTALL,
)
_IN_URL = re.compile(r"(://[^/\s:@]{0,200}:)[^/\s@]+(?=@)")
# A second copy of the whole object.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_SHORTEST_REMEMBERED = 6


class Masker:
    """A value that it has masked under its name is then masked wherever else it appears."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def data(self, value: Any) -> Any:
        return self._everywhere(self._by_name(value))

    def text(self, text: str) -> str:
        text = _IN_URL.sub(rf"\1{MASK}", _SHAPES.sub(MASK, text))
        text = _ASSIGNMENT.sub(lambda match: match[1] + self._hidden(match[2]), text)
        for secret in sorted(self._known, key=len, reverse=True):
            text = text.replace(secret, MASK)
        return text

    def _hidden(self, value: str) -> str:
        return value if _HARMLESS.fullmatch(value) else MASK

    def _by_name(self, value: Any) -> Any:
        if isinstance(value, list):
            flags = [None, *value]
            return [
                self._named(flag, item)
                if isinstance(flag, str) and re.fullmatch(r"--?[\w-]+", flag)
                else self._by_name(item)
                for flag, item in zip(flags, value, strict=False)
            ]
        if not isinstance(value, dict):
            return value
        masked = {key: self._by_name(item) for key, item in value.items()}
        if "name" in value and "value" in value:
            masked["value"] = self._named(str(value["name"]), value["value"])
        for key in ("annotations", "volumeAttributes", "options"):
            if isinstance(pairs := value.get(key), dict):
                masked[key] = {k: self._named(k, v) for k, v in pairs.items() if k != _LAST_APPLIED}
        return masked

    def _named(self, name: str, value: Any) -> Any:
        is_secret = _SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name)
        if not (is_secret and isinstance(value, str)) or _HARMLESS.fullmatch(value):
            return value
        if value.startswith("--"):
            return value
        if len(value) >= _SHORTEST_REMEMBERED and not re.fullmatch(r"[a-z]{1,10}", value):
            self._known.add(value)
        return MASK

    def _everywhere(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._everywhere(item) for item in value]
        if isinstance(value, dict):
            return {key: self._everywhere(item) for key, item in value.items()}
        return self.text(value) if isinstance(value, str) and len(value) > 5 else value
