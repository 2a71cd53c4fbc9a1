"""Where the API server is and how to authenticate, as the `kubernetes` package reads them."""

import logging
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from debugjob_api.cluster.errors import ClusterError, ConfigError, CredentialsError

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Target:
    """What the user chose with kubectl's flags."""

    namespace: str | None = None
    context: str | None = None
    kubeconfig: str | None = None


class Login:
    def __init__(self, target: Target) -> None:
        from kubernetes.client import Configuration

        self._settings = Configuration()
        files = target.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        if any(os.path.exists(os.path.expanduser(file)) for file in files.split(os.pathsep)):
            self.context, namespace = _load_kubeconfig(files, target.context, self._settings)
        elif not (target.kubeconfig or target.context) and _is_in_pod():
            self.context, namespace = "in-cluster", _load_service_account(self._settings)
        else:
            raise ConfigError(f"there is no kubeconfig at {files}")
        self.namespace = target.namespace or namespace
        self.server: str = self._settings.host
        self.proxy: str | None = _proxy(self._settings)
        self.server_name: str | None = self._settings.tls_server_name
        self.tls = _tls_context(self._settings)

    def headers(self) -> dict[str, str]:
        """May run the kubeconfig's credential plugin, when the last token has expired."""
        if self._settings.refresh_api_key_hook:
            with _credential_errors():
                self._settings.refresh_api_key_hook(self._settings)
        token = self._settings.api_key.get("BearerToken")
        return {"Authorization": token.strip()} if token else {}


def _proxy(settings: Any) -> str | None:
    """As for kubectl: the kubeconfig's own, or the environment's unless NO_PROXY says no."""
    from requests.utils import should_bypass_proxies

    is_from_environment = any(
        value == settings.proxy
        for name, value in os.environ.items()
        if name.upper().endswith("_PROXY")
    )
    is_loopback = urlsplit(settings.host).hostname in ("localhost", "127.0.0.1", "::1")
    if is_from_environment and (is_loopback or should_bypass_proxies(settings.host, None)):
        return None
    return str(settings.proxy) if settings.proxy else None


def _is_in_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ and (_SERVICE_ACCOUNT / "token").exists()


def _load_service_account(settings: Any) -> str:
    from kubernetes.config import load_incluster_config

    load_incluster_config(settings)
    return (_SERVICE_ACCOUNT / "namespace").read_text().strip()


def _load_kubeconfig(files: str, context: str | None, settings: Any) -> tuple[str, str]:
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    try:
        merged = KubeConfigMerger(files)
        contexts = [each["name"] for each in merged.config.value.get("contexts") or []]
        chosen = context or merged.config.value.get("current-context")
        if chosen not in contexts:
            problem = f"has no context {chosen!r}" if chosen else "has no current context"
            known = ", ".join(contexts) or "none"
            raise ConfigError(f"the kubeconfig {files} {problem} (its contexts: {known})")
        # A refreshed OIDC token is saved, as the old refresh token may be spent.
        loader = KubeConfigLoader(
            merged.config, chosen, config_base_path=None, config_persister=merged.save_changes
        )
        with _credential_errors():
            loader.load_and_set(settings)
    except ClusterError:
        raise
    except Exception as error:  # A malformed file raises nearly anything.
        reason = " ".join(str(error).split())
        raise ConfigError(f"the kubeconfig {files} cannot be used: {reason}") from error
    if not settings.host.startswith(("https://", "http://")) or settings.host == "http://localhost":
        raise ConfigError(f"the context {chosen!r} in {files} names no API server")
    return str(chosen), str(loader.current_context["context"].get("namespace") or "default")


@contextmanager
def _credential_errors() -> Iterator[None]:
    """The package only logs a credential plugin's failure, and goes on as nobody."""
    failures: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if "kube_config" in record.pathname:
                failures.append(" ".join(record.getMessage().split()))

    collector = Collector(logging.ERROR)
    logging.getLogger().addHandler(collector)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(collector)
    if failures:
        raise CredentialsError(f"the kubeconfig's credential plugin failed: {failures[0]}")


def _tls_context(settings: Any) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
    except OSError as error:
        raise ConfigError(f"the kubeconfig's certificates cannot be loaded: {error}") from error
    # From Python 3.13 on this flag is the default, and rejects the CA of many older clusters.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not settings.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
