import ssl

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from apportion.allocator.daemon.tls import server_context
from apportion.proto.errors import Refusal


@pytest.fixture
def folder(tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert")
    issued.private_key_pem.write_to_path(tmp_path / "key")
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "both")
    authority.private_key_pem.write_to_path(tmp_path / "other")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (tmp_path / "locked").write_bytes(key.private_bytes(*layout, serialization.BestAvailableEncryption(b"x")))
    return tmp_path


@pytest.mark.parametrize(("cert", "key"), [("cert", "key"), ("both", "both")])
def test_the_key_may_be_beside_or_inside_the_certificate_file(folder, cert, key):
    assert server_context(folder / cert, folder / key).minimum_version == ssl.TLSVersion.TLSv1_2


@pytest.mark.parametrize(
    ("cert", "key", "cause"),
    [
        ("absent", "key", "cannot read the TLS certificate"),
        ("cert", "absent", "cannot read the TLS key"),
        ("cert", "other", "does not belong"),
        ("key", "cert", "not a usable PEM"),
        ("cert", "cert", "holds no key"),
        ("cert", "locked", "is encrypted"),
    ],
)
def test_unusable_files_are_explained(folder, cert, key, cause):
    with pytest.raises(Refusal, match=cause):
        server_context(folder / cert, folder / key)
