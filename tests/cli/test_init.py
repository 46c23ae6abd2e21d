import stat
import subprocess

import pytest
from cryptography import x509

from apportion.allocator.cli.main import build_app
from apportion.allocator.daemon.config import read_config
from apportion.allocator.daemon.credentials import Credentials
from apportion.proto import Refusal


def init(*arguments):
    build_app(["init"])(["init", *map(str, arguments)], result_action="return_value")


def test_it_writes_what_the_daemon_reads_and_keeps_secrets_private(tmp_path, capsys):
    init(tmp_path, "--host", "head.example", "--host", "192.0.2.7", "--user", "a.b")
    said = capsys.readouterr().out
    assert "apportion worker --master head.example:5055 --principal worker" in said
    assert "https://head.example:5050" in said

    config = read_config(tmp_path / "apportion.toml")
    secret = (tmp_path / "a.b.secret").read_text().strip()
    assert Credentials.load(config["credentials"]).authenticate("a.b", secret).may == {"framework"}
    assert secret not in said
    readable = {
        file.name for file in tmp_path.iterdir() if file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    }
    assert readable <= {"apportion.toml", "cert.pem", "admin.env", "a.b.env"}

    certificate = x509.load_pem_x509_certificate(config["tls_cert"].read_bytes())
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert {str(name.value) for name in names} == {
        "head.example",
        "192.0.2.7",
        "localhost",
        "127.0.0.1",
        "::1",
    }


def test_a_user_s_files_work_from_another_folder(tmp_path):
    init(tmp_path / "it's here")
    moved = (tmp_path / "it's here").rename(tmp_path / "moved")
    script = '. "$1"; echo "$APPORTION_PRINCIPAL $APPORTION_SECRET_FILE"'
    shown = subprocess.check_output(["bash", "-c", script, "bash", moved / "admin.env"], text=True)
    assert shown == f"admin {moved}/admin.secret\n"


def test_it_replaces_nothing_unless_forced(tmp_path):
    init(tmp_path)
    before = (tmp_path / "worker.secret").read_text()
    with pytest.raises(Refusal, match="exists already"):
        init(tmp_path)
    assert (tmp_path / "worker.secret").read_text() == before
    init(tmp_path, "--force")
    assert (tmp_path / "worker.secret").read_text() != before


@pytest.mark.parametrize("options", [("--user", "../x"), ("--user", "Admin"), ("--host", "head:5055")])
def test_bad_names_write_nothing(tmp_path, options):
    with pytest.raises(Refusal, match=options[0]):
        init(tmp_path, *options)
    assert list(tmp_path.iterdir()) == []
