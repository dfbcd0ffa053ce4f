import ssl
from types import SimpleNamespace

import pytest
from harness import neighbour
from roots import Root, bootstrap, in_memory, output_of
from test_notify import Hook


@pytest.fixture
def room(tmp_path):
    with in_memory(tmp_path):
        yield tmp_path


@pytest.fixture
def debian(room):
    """Takes a release's name, and gives a fresh root."""

    def make(release):
        output_of("cp", "-a", bootstrap(release), room / "root")
        return Root(room / "root")

    return make


@pytest.fixture
def receiver(room):
    """A webhook over HTTPS, whose certificate nobody trusts yet."""
    key, certificate = room / "key.pem", room / "receiver.crt"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    output_of(neighbour("openssl"), *request.split(), "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Hook(tls) as hook:
        yield SimpleNamespace(hook=hook, certificate=certificate)
