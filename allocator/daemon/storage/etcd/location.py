"""Where an etcd is, and how to get in."""

import ssl
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from apportion.proto.addresses import join_address, split_address
from apportion.proto.errors import Refusal, quote


class Location(NamedTuple):
    members: tuple[str, ...]
    prefix: str

    @classmethod
    def parse(cls, url: str) -> Self:
        if "@" in url or "?" in url:
            raise Refusal(
                "an etcd URL takes no user, password or query: write etcd://HOST:PORT,HOST:PORT/PREFIX, "
                "and give --etcd-user"
            )
        scheme, _, rest = url.partition("://")
        members, _, path = rest.replace(f",{scheme}://", ",").partition("/")
        if "," in path or not path.isprintable():
            raise Refusal(
                f"{quote(url)} is not etcd://HOST:PORT,HOST:PORT/PREFIX, with one prefix at the end"
            )
        addresses = tuple(join_address(*split_address(member.strip())) for member in members.split(","))
        return cls(addresses, f"/{path.strip('/') or 'apportion'}/")

    def __str__(self) -> str:
        return f"etcd://{','.join(self.members)}{self.prefix.rstrip('/')}"


@dataclass
class Access:
    """What all of a daemon's connections to one etcd share."""

    location: Location
    tls: ssl.SSLContext | None = None
    user: str = ""
    password: str = field(default="", repr=False)
    token: str | None = field(default=None, repr=False)
    """None until the user has signed in, and empty where etcd asks for nobody."""
    cluster_ids: dict[str, int] = field(default_factory=dict)
    """By member, for those that have answered."""
