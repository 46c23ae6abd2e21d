"""HOST:PORT, with IPv6 hosts in brackets."""

from apportion.proto.errors import Refusal, quote


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.strip().rpartition(":")
    is_port = port.isascii() and port.isdigit() and len(port) <= 5 and 0 < int(port) < 2**16
    if not (host and is_port) or "/" in host:
        raise Refusal(f"{quote(address)} is not HOST:PORT, as in 127.0.0.1:5055")
    return host.strip("[]"), int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
