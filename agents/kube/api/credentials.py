"""Tokens and client certificates, fetched afresh from their files or their plugin, since both rotate."""

import math
import os
import ssl
import time
from datetime import datetime
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import msgspec
import trio

from apportion.agents.kube.api.kubeconfig import Access, Plugin
from apportion.proto.errors import Refusal, quote

_REREAD_SECONDS = 60.0
_EARLY_SECONDS = 10.0
_PLUGIN_SECONDS = 120.0


class Credentials(NamedTuple):
    token: str
    certificate: bytes
    """With its key, in PEM."""
    expires_at: float
    """On Trio's clock."""


class _Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: _Issued


async def fetch_credentials(access: Access) -> Credentials:
    user = access.user
    token = _read(access, user.token_file).decode(errors="replace") or user.token
    chain = user.client_certificate_data or _read(access, user.client_certificate)
    key = user.client_key_data or _read(access, user.client_key)
    lifetime = _REREAD_SECONDS
    if user.exec and not token:
        issued, lifetime = await _run_plugin(access, user.exec), math.inf
        token = issued.token
        chain, key = issued.client_certificate_data.encode() or chain, issued.client_key_data.encode() or key
        if issued.expiration_timestamp:
            lifetime = max(issued.expiration_timestamp.timestamp() - time.time() - _EARLY_SECONDS, 1)
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise Refusal(f"{access.source}: the token is not one line of ASCII", "unauthenticated")
    return Credentials(token, chain and chain + b"\n" + key, trio.current_time() + lifetime)


def tls_context(access: Access, certificate: bytes) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=_authority(access).decode(errors="ignore") or None)
        # Python 3.13 would refuse the certificates of older clusters, which kubectl accepts.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if access.server.insecure_skip_tls_verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if certificate:
            with NamedTemporaryFile() as file:  # `ssl` takes a key only from a file.
                file.write(certificate)
                file.flush()
                context.load_cert_chain(file.name, password="")
    except (ssl.SSLError, TypeError) as error:
        raise Refusal(f"{access.source}: a certificate or key is not valid: {error}") from None
    return context


def _authority(access: Access) -> bytes:
    return access.server.certificate_authority_data or _read(access, access.server.certificate_authority)


def _read(access: Access, name: str) -> bytes:
    try:
        return (access.folder / name).read_bytes() if name else b""
    except OSError as error:
        raise Refusal(f"{access.source}: {error.filename}: {error.strerror}", "unauthenticated") from None


async def _run_plugin(access: Access, plugin: Plugin) -> _Issued:
    spec: dict[str, object] = {"interactive": False}
    if plugin.provide_cluster_info:
        spec["cluster"] = {"server": access.server.server, "certificate-authority-data": _authority(access)}
    request = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    env = os.environ | {each.get("name", ""): each.get("value", "") for each in plugin.env or ()}
    program = str(access.folder / plugin.command) if "/" in plugin.command else plugin.command
    try:
        with trio.fail_after(_PLUGIN_SECONDS):
            done = await trio.run_process(
                [program, *(plugin.args or ())],
                env=env | {"KUBERNETES_EXEC_INFO": request.decode()},
                capture_stdout=True,
                capture_stderr=True,
                check=False,
            )
        if not done.returncode:
            return msgspec.json.decode(done.stdout, type=_ExecCredential).status
        problem = f"exited with {done.returncode}: {done.stderr.decode(errors='replace')[-300:]}"
    except OSError as error:
        problem = f"cannot be run: {error.strerror}. {plugin.install_hint}"
    except trio.TooSlowError:
        problem = f"gave no answer in {_PLUGIN_SECONDS:g} s"
    except ValueError as error:
        problem = f"printed no ExecCredential: {error}"
    text = f"{access.source}: the plugin {quote(plugin.command)} {problem}"
    raise Refusal(" ".join(text.split()), "unauthenticated")
