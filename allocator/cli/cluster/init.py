"""`apportion init`."""

import ipaddress
import os
import re
import secrets
import shlex
import socket
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from apportion.allocator.cli.common.options import Flag, Repeatable
from apportion.proto.addresses import join_address
from apportion.proto.errors import Refusal, quote

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"(?=.{1,253}$)[A-Za-z0-9_][A-Za-z0-9_.-]*")
_USER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")
_VALID_FOR = timedelta(days=3650)
_PUBLIC = (".env", "apportion.toml", "cert.pem")

_NEXT_STEPS = """\
Wrote a configuration, credentials and a certificate for {hosts} to {folder}.

1. Start the daemon here:

   apportion serve --config {config}

2. Copy worker.secret and cert.pem to each machine, and start a worker beside them:

   apportion worker --master {master} --principal worker --secret-file worker.secret --ca-file cert.pem

3. Sign in, and run something:

   . {env}
   apportion run -- hostname

The dashboard is at https://{http}: sign in as admin, with admin.secret.
To sign in from elsewhere, a user needs cert.pem, NAME.env and NAME.secret in one folder."""


def init(
    folder: Path = Path(),
    /,
    *,
    host: Repeatable = (),
    user: Repeatable = (),
    wire_port: int = 5055,
    port: int = 5050,
    force: Flag = False,
) -> None:
    """Make the configuration, credentials and certificate for a real cluster, and say what to run next.

    It makes the principals `admin`, who may operate the cluster and run jobs, and `worker`.

    Args:
        folder: Where to write them.
        host: A name or address by which others reach this machine: its host name and addresses unless told.
            Repeatable. With `localhost` alone, the daemon listens only on loopback.
        user: One more principal, who may run jobs. Repeatable.
        wire_port: The port for workers and commands.
        port: The port for the dashboard and Mesos' API.
        force: Replace the files of an earlier `init`, whose secrets then stop working.
    """
    hosts = list(dict.fromkeys(each.strip("[]") for each in host or _own_hosts()))
    if not all(0 < each < 2**16 for each in (wire_port, port)) or wire_port == port:
        raise Refusal("--wire-port and --port must differ, and be from 1 to 65535")
    principals = {"admin": ["operator", "framework"], "worker": ["agent"]}
    for name in user:
        if not _USER.fullmatch(name) or name.lower() in map(str.lower, principals):
            raise Refusal(f"--user {quote(name)} is taken, or is not made of letters, digits and _.@-")
        principals[name] = ["framework"]
    folder, master = folder.expanduser().resolve(), join_address(hosts[0], wire_port)
    files = {"apportion.toml": _configuration(hosts, wire_port, port), **_certificate(hosts)}
    files |= _credentials(principals, master, folder)
    _write(folder, files, force)
    config, env = (shlex.quote(str(folder / name)) for name in ("apportion.toml", "admin.env"))
    places = {"folder": folder, "config": config, "env": env, "http": join_address(hosts[0], port)}
    print(_NEXT_STEPS.format(hosts=", ".join(hosts), master=master, **places))


def _own_hosts() -> list[str]:
    """The first is what others are told to use: the host name, unless not even this machine knows it."""
    interfaces = chain.from_iterable(psutil.net_if_addrs().values())
    addresses = [each.address for each in interfaces if each.family == socket.AF_INET]
    addresses.sort(key=lambda address: ipaddress.ip_address(address).is_loopback)
    try:
        socket.gethostbyname(name := socket.gethostname())
    except (OSError, UnicodeError):
        return addresses or ["localhost"]
    return [name, *addresses]


def _configuration(hosts: Sequence[str], wire_port: int, port: int) -> str:
    listen = "::" if ":" in hosts[0] else "0.0.0.0"
    if set(hosts) <= set(_LOOPBACK):
        listen = "::1" if hosts[0] == "::1" else "127.0.0.1"
    return (
        f'host = "{listen}"\nwire-port = {wire_port}\nport = {port}\nstate = "apportion.db"\n'
        'credentials = "credentials.toml"\ntls-cert = "cert.pem"\ntls-key = "key.pem"\n\n'
        '# [roles.vision]\n# weight = 2\n# limits = "gpus:8"\n'
    )


def _credentials(principals: dict[str, list[str]], master: str, folder: Path) -> dict[str, str]:
    files, tables = {}, []
    for name, may in principals.items():
        secret = secrets.token_hex(24)
        parts = ", ".join(f'"{part}"' for part in may)
        tables.append(f'[principals."{name}"]\nsecret = "{secret}"\nmay = [{parts}]\n')
        files[f"{name}.secret"] = f"{secret}\n"
        if "framework" in may:
            files[f"{name}.env"] = _sign_in_script(name, master, folder)
    return files | {"credentials.toml": "\n".join(tables)}


def _sign_in_script(name: str, master: str, folder: Path) -> str:
    """It finds its files beside itself in bash and zsh. Other shells do not say where a sourced file is."""
    return (
        f"# Sign in as {name}: . ./{name}.env\n"
        f'apportion_files=$(cd "$(dirname "${{BASH_SOURCE:-$0}}")" 2>/dev/null && pwd)\n'
        f'[ -e "$apportion_files/{name}.secret" ] || apportion_files={shlex.quote(str(folder))}\n'
        f"export APPORTION_MASTER={shlex.quote(master)} APPORTION_PRINCIPAL={name}\n"
        f'export APPORTION_SECRET_FILE="$apportion_files/{name}.secret"\n'
        'export APPORTION_CA_FILE="$apportion_files/cert.pem"\n'
        "unset apportion_files\n"
    )


def _certificate(hosts: Sequence[str]) -> dict[str, str]:
    """It signs itself and can sign nothing else, so clients trust this one daemon and no more."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"Apportion {secrets.token_hex(4)}")])
    names = x509.SubjectAlternativeName(map(_alternative_name, dict.fromkeys([*hosts, *_LOOPBACK])))
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _VALID_FOR)
        .add_extension(names, critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {"cert.pem": certificate.public_bytes(pem).decode(), "key.pem": private.decode()}


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not _HOST.fullmatch(host):
            raise Refusal(f"--host {quote(host)} is not a host name or an IP address, with no port") from None
        return x509.DNSName(host)


def _write(folder: Path, files: dict[str, str], force: bool) -> None:
    if not force and (there := [name for name in files if os.path.lexists(folder / name)]):
        raise Refusal(
            f"{folder / there[0]} exists already: name another folder, or give --force to replace every "
            "secret. To add a user, edit credentials.toml"
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).unlink(missing_ok=True)
        mode = 0o644 if name.endswith(_PUBLIC) else 0o600
        with open(
            os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w", encoding="utf-8"
        ) as file:
            file.write(text)
