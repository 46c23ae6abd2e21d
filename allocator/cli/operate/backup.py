"""`apportion backup` and `apportion restore`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import trio
from cyclopts import Group, Parameter

from apportion.allocator.daemon.config import read_config
from apportion.allocator.daemon.settings import Settings
from apportion.allocator.daemon.storage import backups
from apportion.allocator.master.stored import FORMAT_VERSION
from apportion.proto.errors import printable

_STATE = "apportion.db"


@Parameter(name="*", group=Group("The daemon's state", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class StateOptions:
    state: str | None = None
    """An SQLite file, `apportion.db` unless told, or `etcd://HOST:PORT,...`."""
    config: Path | None = None
    """The daemon's configuration file, to take these options from."""
    etcd_ca: Path | None = None
    """As for `serve`."""
    etcd_cert: Path | None = None
    """As for `serve`."""
    etcd_key: Path | None = None
    """As for `serve`."""
    etcd_user: str | None = None
    """As for `serve`."""
    etcd_password_file: Path | None = None
    """As for `serve`."""

    def settings(self) -> Settings:
        flags = asdict(self)
        in_file = read_config(config) if (config := flags.pop("config")) else {}
        options: dict[str, Any] = {"state": _STATE} | {
            name: in_file[name] for name in flags if name in in_file
        }
        return Settings(**options | {name: value for name, value in flags.items() if value is not None})


_Where = Annotated[StateOptions | None, Parameter(name="*")]


def backup(file: Path, /, *, where: _Where = None) -> None:
    """Save the daemon's state to a file, whether or not the daemon is running.

    Args:
        file: Where to save it. An earlier backup there is replaced.
    """
    settings = (where or StateOptions()).settings()
    count = trio.run(backups.back_up, settings.state, settings.etcd_login(), file, FORMAT_VERSION)
    print(f"saved {count:,} records to {printable(file)}")


def restore(file: Path, /, *, where: _Where = None) -> None:
    """Replace the daemon's state with a backup. Stop the daemon first, and its standbys.

    Args:
        file: What `apportion backup` wrote, from either kind of store.
    """
    settings = (where or StateOptions()).settings()
    count, kept = trio.run(backups.restore, file, settings.state, settings.etcd_login(), FORMAT_VERSION)
    print(f"restored {count:,} records to {printable(settings.state)}")
    if kept:
        print(f"the file that was there is now {printable(kept)}")
