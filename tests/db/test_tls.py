"""The `ssl_*` options of a database URL, against a real server that has a certificate."""

import ssl

import pytest
import trustme
from sqlalchemy.exc import OperationalError

from everypage.db.dialect import open_engine
from everypage.model.errors import BadInput
from tests.support.servers import MySqlServer


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    files = {name: tmp_path_factory.mktemp("tls") / "pem" for name in ("ca", "other", "db", "me")}
    authority = trustme.CA(organization_name="ours")
    authority.cert_pem.write_to_path(files["ca"])
    trustme.CA().cert_pem.write_to_path(files["other"])
    for name, host in (("db", "127.0.0.1"), ("me", "crawler.test")):
        authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(files[name])
    return files


@pytest.fixture(scope="module")
def server(files):
    options = f"--ssl-ca={files['ca']}", f"--ssl-cert={files['db']}", f"--ssl-key={files['db']}"
    with MySqlServer(*options) as server:
        yield server


def connect(url):
    engine = open_engine(url, "URL")
    try:
        with engine.connect() as sql:
            cipher = sql.exec_driver_sql("SHOW STATUS LIKE 'Ssl_cipher'").one()[1]
            return "encrypted" if cipher else "plain"
    except OperationalError as error:
        return str(error)
    finally:
        engine.dispose()


# `localhost` reaches the same server, by a name that its certificate lacks.
@pytest.mark.parametrize(
    ("host", "options", "outcome"),
    [
        ("127.0.0.1", "ssl_ca={ca}", "encrypted"),
        ("127.0.0.1", "ssl_ca={ca}&ssl_verify_cert=true", "encrypted"),
        ("127.0.0.1", "ssl_ca={ca}&ssl_verify_identity=true", "encrypted"),
        ("127.0.0.1", "ssl_ca={other}&ssl_verify_cert=true", "CERTIFICATE_VERIFY_FAILED"),
        ("127.0.0.1", "ssl_ca={other}&ssl_verify_identity=false", "CERTIFICATE_VERIFY_FAILED"),
        ("127.0.0.1", "ssl_ca={other}&ssl_disabled=false", "CERTIFICATE_VERIFY_FAILED"),
        ("127.0.0.1", "ssl_verify_cert=true", "CERTIFICATE_VERIFY_FAILED"),
        ("127.0.0.1", "ssl_ca={other}&ssl_verify_cert=false", "encrypted"),
        ("127.0.0.1", "ssl_disabled=true", "plain"),
        ("localhost", "", "encrypted"),
        ("localhost", "ssl_ca={ca}", "Hostname mismatch"),
        ("localhost", "ssl_ca={ca}&ssl_verify_cert=true", "Hostname mismatch"),
        ("localhost", "ssl_ca={ca}&ssl_verify_identity=true", "Hostname mismatch"),
        ("localhost", "ssl_ca={ca}&ssl_verify_identity=false", "encrypted"),
        ("localhost", "ssl_ca={ca}&ssl_check_hostname=false", "encrypted"),
    ],
)
def test_the_server_is_checked_as_the_url_asks(server, files, host, options, outcome):
    url = server.new_database().replace("127.0.0.1", host)
    assert outcome in connect(f"{url}?{options.format(**files)}")


def test_a_name_is_checked_with_the_systems_authorities_too(server, files, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(files["ca"]))
    url = f"{server.new_database()}?ssl_verify_identity=true"
    assert connect(url) == "encrypted"
    assert "Hostname mismatch" in connect(url.replace("127.0.0.1", "localhost"))


def test_a_connection_that_checks_nothing_loads_no_authorities(server, monkeypatch):
    url, loaded = server.new_database(), []
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *given: loaded.append(given))
    assert (connect(url), loaded) == ("encrypted", [])


def test_a_client_certificate_is_sent_along_with_the_checks(server, files):
    url = server.new_database()
    server.execute(f"ALTER USER {url.rpartition('/')[2]}@'127.0.0.1' REQUIRE X509")
    url += f"?ssl_ca={files['ca']}&ssl_verify_identity=true"
    assert "Access denied" in connect(url)
    assert connect(f"{url}&ssl_cert={files['me']}&ssl_key={files['me']}") == "encrypted"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("ssl_ca=/no/such.pem", "ssl_ca=/no/such.pem"),
        ("ssl_verify_cert=ture", "ssl_verify_cert must be true or false"),
        ("ssl_ca=a&ssl_ca=b", "more than once"),
    ],
)
def test_a_bad_option_is_named(options, named):
    with pytest.raises(BadInput, match=named):
        open_engine(f"mysql://crawler@127.0.0.1/crawl?{options}", "URL")
