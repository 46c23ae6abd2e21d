"""Where an API server is and who we are there, from a kubeconfig or from a pod's service account."""

import os
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml
from msgspec import Struct, field

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.schema import convert, located

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_MOST_BYTES = 16 * 2**20
_T = TypeVar("_T")


class _Section(Struct, frozen=True, rename="kebab"):
    pass


class Server(_Section, frozen=True):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False


class Plugin(Struct, frozen=True, rename="camel"):
    """A program that prints credentials."""

    command: str
    api_version: str = "client.authentication.k8s.io/v1"
    args: list[str] | None = None
    env: list[dict[str, str]] | None = None
    provide_cluster_info: bool = False
    install_hint: str = ""


class User(_Section, frozen=True):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    exec: Plugin | None = None
    acts_as: str = field(default="", name="as")
    as_groups: list[str] | None = None
    auth_provider: Any = None
    username: str = ""


class _Context(_Section, frozen=True):
    cluster: str
    user: str = ""


class _Config(_Section, frozen=True):
    current_context: str | None = None
    contexts: list[dict[str, Any]] | None = None
    clusters: list[dict[str, Any]] | None = None
    users: list[dict[str, Any]] | None = None


class Access(NamedTuple):
    server: Server
    user: User
    folder: Path
    """Relative paths start here."""
    source: str
    """What messages call these credentials."""


def read_kubeconfig(path: Path, context: str | None = None) -> Access:
    with located(str(path)):
        config = convert(_read_yaml(path), _Config, "")
        if not (name := context or config.current_context):
            raise Refusal("it has no current context: choose one with --context")
        chosen = _named(config.contexts, "context", name, _Context)
        server = _named(config.clusters, "cluster", chosen.cluster, Server)
        user = _named(config.users, "user", chosen.user, User) if chosen.user else User()
        if user.auth_provider or user.username:
            raise Refusal(f"user {quote(chosen.user)} needs a token, a certificate or an exec plugin")
    return Access(server, user, path.absolute().parent, f"user {quote(chosen.user)} in {path}")


def in_cluster(folder: Path = SERVICE_ACCOUNT) -> Access:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if not host:
        raise Refusal("in-cluster works only in a pod: KUBERNETES_SERVICE_HOST is not set")
    server = Server(f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}", "ca.crt")
    return Access(server, User(token_file="token"), folder, "this pod's service account")


def _read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise Refusal(f"it is larger than the limit of {_MOST_BYTES} bytes", "limit")
        return yaml.safe_load(data)
    except OSError as error:
        raise Refusal(str(error.strerror)) from None
    except (yaml.YAMLError, RecursionError) as error:
        # The parser's own message would quote the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise Refusal(f"line {mark.line + 1}: not valid YAML" if mark else "not valid YAML") from None


def _named(entries: list[dict[str, Any]] | None, kind: str, name: str, expected: type[_T]) -> _T:
    for entry in entries or ():
        if str(entry.get("name")) == name:
            return convert(entry.get(kind) or {}, expected, f"{kind} {quote(name)}")
    known = ", ".join(quote(entry.get("name")) for entry in (entries or ())[:20]) or "none"
    raise Refusal(f"there is no {kind} {quote(name)}; it has {known}", "unknown")
