"""What happens on the wire: deadlines, kept connections, the address guard and TLS."""

import socket
import ssl
import threading
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.raw_server import KEPT_OPEN, raw_server
from tests.support.upstream import Gate
from tests.unit.runners.jobs import job_for
from toolstash.runners import run
from toolstash.runners.net import sockets


def call(url, method="GET", **job):
    return run(job_for({"http": {"method": method, "url": url}}, **job))


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, with a trusted certificate for `localhost`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    path = tmp_path / "localhost.pem"
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(certificate.public_bytes(Encoding.PEM) + private)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    sockets._tls.cache_clear()
    yield context
    sockets._tls.cache_clear()


def drip(opening):
    def answer(send, turn):
        send(opening)
        while not threading.Event().wait(0.02):
            send(b"1")

    return answer


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize(
    "opening",
    [
        b"HTTP/1.1 200 OK\r\nX-Slow: ",
        b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
    ],
    ids=["header", "body", "chunk size"],
)
def test_a_server_that_drips_bytes_cannot_outlast_the_deadline(opening, secure, tls):
    with raw_server(drip(opening), tls if secure else None) as (url, _):
        outcome = call(url, "POST", seconds=0.5)
    assert (outcome.error.code, outcome.unsettled) == ("timeout", True)


def test_slow_dns_cannot_outlast_the_deadline(monkeypatch):
    gate = Gate()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: gate.hold())
    outcome = call("http://localhost/", "POST", seconds=0.1)
    gate.open()
    assert (outcome.error.code, outcome.unsettled) == ("timeout", False)


def test_nothing_is_sent_past_the_deadline(upstream):
    outcome = call(upstream.url, "POST", seconds=-1)
    assert (outcome.error.code, outcome.unsettled, upstream.requests) == ("timeout", False, [])


def test_a_refused_connection_is_settled_and_does_not_name_the_url():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        outcome = call(f"http://127.0.0.1:{unheard.getsockname()[1]}/private", "POST")
    assert (outcome.error.code, outcome.unsettled) == ("connection_failed", False)
    assert outcome.error.message == "Could not connect: connection refused."


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_a_private_address_is_refused_however_it_is_spelled(upstream, host):
    outcome = call(f"http://{host}:{upstream.server_port}/", "POST", allowed=[])
    assert (outcome.error.code, outcome.unsettled, upstream.requests) == ("address_refused", False, [])


def test_the_address_that_was_checked_is_the_one_connected_to(upstream, monkeypatch):
    answers = [socket.getaddrinfo("127.0.0.1", upstream.server_port, type=socket.SOCK_STREAM)]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: answers.pop())
    assert call("http://café.test/").error is None
    assert upstream.requests[0].headers["Host"] == "xn--caf-dma.test"


@pytest.mark.parametrize("url", ["ftp://localhost/", "http://a:b@localhost/", "http://localhost:x/", "/a"])
def test_a_url_that_cannot_be_called_is_refused(url):
    assert call(url).error.code == "invalid_url"


def test_tls_checks_the_host_name(tls):
    with raw_server(lambda send, turn: send(KEPT_OPEN), tls) as (url, _):
        assert call(url).result == "ok"
        outcome = call(url.replace("localhost", "127.0.0.1"), "POST")
    assert (outcome.error.code, outcome.unsettled) == ("connection_failed", False)
    assert "certificate" in outcome.error.message


def test_reads_share_a_connection_and_a_write_gets_a_new_one():
    with raw_server(lambda send, turn: send(KEPT_OPEN)) as (url, seen):
        assert [call(url, method).result for method in ("GET", "GET", "POST")] == ["ok"] * 3
        assert call(url, allowed=[]).error.code == "address_refused"
    assert seen == [("GET", 0), ("GET", 1), ("POST", 0)]


def test_a_connection_that_went_stale_fails_no_call_and_repeats_no_write():
    with raw_server(lambda send, turn: send(KEPT_OPEN) if turn == 0 else False) as (url, seen):
        assert [call(url, method).result for method in ("GET", "GET", "POST", "POST")] == ["ok"] * 4
    assert [method for method, _ in seen].count("POST") == 2


def test_an_interim_reply_is_skipped():
    with raw_server(lambda send, turn: send(b"HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n" + KEPT_OPEN)) as (
        url,
        _,
    ):
        assert call(url).result == "ok"


def test_a_reply_that_is_not_http_is_a_failure():
    with raw_server(lambda send, turn: send(b"hello\r\n")) as (url, _):
        outcome = call(url, "POST")
    assert (outcome.error.code, outcome.unsettled) == ("bad_reply", True)
