import pytest

from apportion.allocator.daemon import Settings
from apportion.allocator.daemon.config import read_config
from apportion.proto import Refusal


def test_paths_are_in_the_home_folder_or_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    (path := tmp_path / "a.toml").write_text(
        'state = "~/a.db"\ncredentials = "~/c.toml"\npolicy = "~/own.py:p"\nrecord = "trace"\n'
    )
    assert read_config(path) == {
        "state": str(home / "a.db"),
        "credentials": home / "c.toml",
        "policy": f"{home}/own.py:p",
        "record": tmp_path / "trace",
    }


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"etcd_key": "k"}, "etcd-key needs etcd-cert"),
        ({"shadow": True}, "shadow needs kubeconfig or in-cluster"),
        ({"in_cluster": True, "manual_clock": True}, "cannot be used together"),
        ({"record": "a", "credentials": "./a"}, "record and credentials cannot both be"),
        ({"record": "a", "state": "a"}, "record and state cannot both be"),
    ],
)
def test_options_that_do_not_go_together(options, problem):
    with pytest.raises(Refusal, match=problem):
        Settings(**options)
