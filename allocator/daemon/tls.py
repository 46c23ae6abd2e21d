"""TLS for both ports."""

import ssl
from pathlib import Path
from typing import NoReturn

from apportion.proto.errors import Refusal


def server_context(cert: Path, key: Path) -> ssl.SSLContext:
    """From a PEM certificate chain and its PEM key, which may be the same file."""

    def refuse_passphrase() -> NoReturn:  # OpenSSL would otherwise wait for one at the terminal.
        raise Refusal(f"the TLS key {key} is encrypted: give one that needs no passphrase")

    for what, path in (("certificate", cert), ("key", key)):
        try:
            path.open("rb").close()  # OpenSSL's error does not say which file it missed.
        except OSError as error:
            raise Refusal(f"cannot read the TLS {what} {path}: {error.strerror}") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    try:
        context.load_cert_chain(cert, key, refuse_passphrase)
    except ssl.SSLError as error:
        if error.reason == "KEY_VALUES_MISMATCH":
            raise Refusal(f"the TLS key {key} does not belong to the certificate {cert}") from None
        detail = f" ({error.reason})" if error.reason else ""
        raise Refusal(f"{cert} and {key} are not a usable PEM certificate and its PEM key{detail}") from None
    return context
