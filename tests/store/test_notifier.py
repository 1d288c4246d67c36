"""What a Redis URL means, on a real Redis that also speaks TLS."""

import subprocess

import pytest
import redis

from stresscast_domain.errors import InvalidInputError
from stresscast_store.notifier import CeleryNotifier, celery_app
from tests.servers.install import program
from tests.servers.processes import Process, eventually, free_port


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its plain port, its TLS port, and its self-signed certificate, which names only localhost."""
    folder = tmp_path_factory.mktemp("redis")
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=localhost"
    command = [program("openssl"), *request.split(), "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    plain, secure = free_port(), free_port()
    options = f"--port {plain} --tls-port {secure} --tls-cert-file certificate --tls-key-file key --tls-auth-clients no"
    command = [program("redis-server"), "--bind", "127.0.0.1", "--save", "", *options.split()]
    process = Process(command, folder / "log", cwd=folder)
    eventually(lambda: process.require_alive() or "Ready to accept connections tls" in process.log.read_text(), "Redis")
    yield plain, secure, folder / "certificate"
    process.stop()


@pytest.mark.parametrize(
    ("url", "database", "arrives"),
    [
        ("redis://127.0.0.1:{plain}/1", 1, True),
        ("rediss://localhost:{secure}/2?ssl_ca_certs={certificate}", 2, True),
        ("rediss://localhost:{secure}/3?ssl_ca_certs={certificate}&ssl_cert_reqs=CERT_REQUIRED", 3, True),
        ("rediss://127.0.0.1:{secure}/4?ssl_cert_reqs=none", 4, True),
        ("rediss://127.0.0.1:{secure}/5?ssl_ca_certs={certificate}&ssl_check_hostname=false", 5, True),
        ("rediss://localhost:{secure}/6", 6, False),
        ("rediss://127.0.0.1:{secure}/7?ssl_ca_certs={certificate}", 7, False),
    ],
    ids=["plain", "trusted", "Celery's spelling", "unchecked", "any host", "unknown signer", "another host"],
)
def test_sending_and_counting_agree_on_the_server_and_on_whether_to_trust_it(server, url, database, arrives):
    plain, secure, certificate = server
    notifier = CeleryNotifier(url.format(plain=plain, secure=secure, certificate=certificate))
    notifier.notify("cpu")
    notifier.notify("cpu")
    with redis.Redis("127.0.0.1", plain, database) as direct:
        assert direct.llen("cpu") == 2 * arrives
    assert (notifier.works(), notifier.unanswered("cpu")) == ((True, 2) if arrives else (False, None))


def test_another_programs_broker_is_not_used(server, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", f"redis://127.0.0.1:{server[0]}/9")
    CeleryNotifier(f"redis://127.0.0.1:{server[0]}/8").notify("cpu")
    with redis.Redis("127.0.0.1", server[0], 8) as direct:
        assert direct.llen("cpu") == 1


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("redis://:secret@localhost?db=3", "option 'db', which would not be applied"),
        ("redis://:secret@localhost/0?ssl_cert_reqs=required", "Only rediss:// takes options"),
        ("rediss://:secret@localhost/0?ssl_cert_reqs=yes", "one of required, optional, none; got 'yes'"),
        (":secret@localhost:6379", "must start with redis://"),
    ],
)
def test_a_url_that_would_be_misread_is_refused(url, message):
    with pytest.raises(InvalidInputError, match=message) as raised:
        celery_app(url)
    assert "secret" not in str(raised.value)
