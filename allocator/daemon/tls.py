"""TLS contexts: for the daemon's ports, and for its connections to etcd and to an extender."""

import ssl
from pathlib import Path
from typing import NoReturn

from apportion.proto.errors import Refusal


def server_context(cert: Path, key: Path) -> ssl.SSLContext:
    """From a PEM certificate chain and its PEM key, which may be the same file."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    _load_identity(context, cert, key)
    return context


def client_context(ca: Path | None, cert: Path | None = None, key: Path | None = None) -> ssl.SSLContext:
    """Trusts the authority in `ca` alone, or without one those of the system."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca is None:
        context.load_default_certs()
    else:
        _check_readable("authority", ca)
        try:
            context.load_verify_locations(ca)
        except ssl.SSLError:
            raise Refusal(f"the TLS authority {ca} is not a PEM certificate") from None
    if cert is not None:
        _load_identity(context, cert, key or cert)
    return context


def _load_identity(context: ssl.SSLContext, cert: Path, key: Path) -> None:
    def refuse_passphrase() -> NoReturn:  # OpenSSL would otherwise wait for one at the terminal.
        raise Refusal(f"the TLS key {key} is encrypted: give one that needs no passphrase")

    _check_readable("certificate", cert)
    _check_readable("key", key)
    try:
        context.load_cert_chain(cert, key, refuse_passphrase)
    except ssl.SSLError as error:
        if error.reason == "KEY_VALUES_MISMATCH":
            raise Refusal(f"the TLS key {key} does not belong to the certificate {cert}") from None
        if cert == key and b"PRIVATE KEY" not in key.read_bytes():
            raise Refusal(f"the TLS certificate {cert} holds no key: give the key's file too") from None
        detail = f" ({error.reason})" if error.reason else ""
        raise Refusal(f"{cert} and {key} are not a usable PEM certificate and its PEM key{detail}") from None


def _check_readable(what: str, path: Path) -> None:
    """OpenSSL's error does not say which file it missed."""
    try:
        path.open("rb").close()
    except OSError as error:
        raise Refusal(f"cannot read the TLS {what} {path}: {error.strerror}") from None
