"""TLS to MySQL, from the `ssl_*` options of a database URL.

SQLAlchemy and PyMySQL each read some of these, and PyMySQL discards what SQLAlchemy made of its
share: the CA, the client's certificate and the check of the name. So neither is shown any.
"""

import ssl
from collections.abc import Mapping
from functools import cache
from typing import Any

import pymysql
from sqlalchemy.util import asbool

from everypage.model.errors import BadInput

_FILES = ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key")
_NAME_FLAGS = ("ssl_verify_identity", "ssl_check_hostname")
_FLAGS = ("ssl", "ssl_disabled", "ssl_verify_cert", *_NAME_FLAGS)
TLS_OPTIONS = (*_FILES, *_FLAGS, "ssl_key_password", "ssl_cipher")


class SharedContextConnection(pymysql.connections.Connection):
    """Given no context, PyMySQL loads all of the system's CAs for each attempt, and checks none.

    That takes 20 ms and most of a megabyte, and an outage brings attempts by the hundred.
    """

    def _create_ssl_ctx(self, given: object) -> ssl.SSLContext:
        if isinstance(given, ssl.SSLContext):
            return given
        if given:  # from an option file
            return super()._create_ssl_ctx(given)  # type: ignore[misc, no-any-return]
        return _unchecked_context()


@cache
def _unchecked_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def tls_arguments(query: Mapping[str, Any], variable: str) -> dict[str, Any]:
    """For PyMySQL's `connect`. With none, it encrypts if the server can, and checks nothing."""
    given = {name: query[name] for name in TLS_OPTIONS if name in query}
    for name, value in given.items():
        if not isinstance(value, str):
            raise BadInput(f"{variable} gives {name} more than once")
        if name in _FLAGS:
            given[name] = _flag(value, f"{variable}: {name}")
    if given.get("ssl_disabled"):
        return {"ssl_disabled": True}
    if not any(given.values()):
        return {}
    try:
        return {"ssl": _context(given)}
    except OSError as error:
        named = [f"{name}={given[name]}" for name in (*_FILES, "ssl_cipher") if name in given]
        raise BadInput(f"{variable}: cannot use {', '.join(named)}: {error}") from None


def _flag(text: str, where: str) -> bool:
    try:
        return asbool({"required": "true", "none": "false"}.get(text.lower(), text))
    except ValueError:
        raise BadInput(f"{where} must be true or false") from None


def _context(given: Mapping[str, Any]) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=given.get("ssl_ca"), capath=given.get("ssl_capath"))
    # The certificates that MySQL makes for itself fail the strict checks of Python 3.13.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    has_ca = "ssl_ca" in given or "ssl_capath" in given
    checks_chain = given.get("ssl_verify_cert", has_ca)
    name_flags = [given[name] for name in _NAME_FLAGS if name in given]
    context.check_hostname = any(name_flags) if name_flags else has_ca and checks_chain
    if not (checks_chain or context.check_hostname):
        context.verify_mode = ssl.CERT_NONE
    if "ssl_cert" in given:
        # With no password at all, OpenSSL would ask the terminal for one.
        password = given.get("ssl_key_password", "")
        context.load_cert_chain(given["ssl_cert"], given.get("ssl_key"), password)
    if "ssl_cipher" in given:
        context.set_ciphers(given["ssl_cipher"])
    return context
