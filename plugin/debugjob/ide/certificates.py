"""HTTPS ends here, so a private key never leaves this machine. The tunnel has its own TLS."""

import datetime
import ipaddress
import ssl
import tempfile
from pathlib import Path

from debugjob.errors import DebugJobError
from debugjob.ide.request import IdeRequest

_DAYS = 30


def context_for(request: IdeRequest) -> ssl.SSLContext | None:
    if request.key and not request.certificate:
        raise DebugJobError("--cert-key has no certificate", "Give that with --cert.")
    if not (request.https or request.certificate):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if request.certificate:
        _load(context, request.certificate, request.key)
        return context
    with tempfile.TemporaryDirectory(prefix="debugjob-") as folder:
        (file := Path(folder, "generated.pem")).write_bytes(_self_signed())
        context.load_cert_chain(file)
    return context


def _load(context: ssl.SSLContext, certificate: Path, key: Path | None) -> None:
    from cryptography import x509

    advice = "Give --cert and --cert-key in PEM, with no passphrase, or just --https."
    try:
        context.load_cert_chain(certificate, key, password=lambda: b"")
        expiry = x509.load_pem_x509_certificate(certificate.read_bytes()).not_valid_after_utc
    except (ssl.SSLError, ValueError) as error:
        is_mismatch = "MISMATCH" in str(error)
        why = "the key is not its own" if is_mismatch else "it or its key is not usable PEM"
        raise DebugJobError(
            f"the certificate {certificate} cannot be used: {why}", advice
        ) from error
    except OSError as error:
        problem = f"cannot read {certificate} or its key: {error.strerror}"
        raise DebugJobError(problem, advice) from error
    if expiry < datetime.datetime.now(datetime.UTC):
        raise DebugJobError(f"the certificate {certificate} expired on {expiry:%Y-%m-%d}", advice)


def _self_signed() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=debugjob")
    hosts = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    lifetime = now - datetime.timedelta(hours=1), now + datetime.timedelta(days=_DAYS)
    draft = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *lifetime
    )
    signed = draft.add_extension(x509.SubjectAlternativeName(hosts), False).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return signed.public_bytes(pem) + private
