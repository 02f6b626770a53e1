"""MySQL and MariaDB, through PyMySQL."""

import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import md5
from typing import Any

import pymysql
from pymysql.cursors import Cursor
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Engine,
    Insert,
    Numeric,
    Table,
    case,
    cast,
    create_engine,
    event,
    func,
    literal_column,
    select,
    type_coerce,
)
from sqlalchemy.dialects import mysql

from everypage.db.dialect import ENGINE_OPTIONS, LOCK_WAIT_SECONDS, Dialect, ErrorKind, SetupWarning
from everypage.db.mysql_tls import TLS_OPTIONS, SharedContextConnection, tls_arguments
from everypage.model.errors import BadInput, Unavailable

# The server ends a session that is silent for this long, which frees a frozen writer's locks.
_SILENCE_SECONDS = 20
_INSTALL_WAIT_SECONDS = 120
_NEEDED_PACKET_BYTES = 16 * 2**20
_PACKET_HEADER_BYTES = 16
_PACKET_TOO_LARGE = 1153
_ERROR_CODES = {
    ErrorKind.CONFLICT: (1205, 1213),
    # Too many connections, shutting down, no answer, or it hung up.
    ErrorKind.AWAY: (1040, 1053, 2002, 2003, 2006, 2013),
    # PyMySQL calls these operational: a row too long, a bad value, a trigger's signal, a CHECK.
    ErrorKind.BAD_ROW: (1118, 1292, 1644, 3819, 4025),
    ErrorKind.DAMAGED: (1146,),
}


class MySQL:
    replaces_views = True
    max_name_bytes: int | None = None

    def create_engine(self, url: URL, variable: str) -> Engine:
        known = {*inspect.signature(pymysql.connections.Connection).parameters, *TLS_OPTIONS}
        if unknown := url.query.keys() - known:
            raise BadInput(
                f"{variable}: PyMySQL has no option {min(unknown)}. For TLS, give ?ssl_ca=FILE."
            )
        engine = create_engine(
            url.set(drivername="mysql+pymysql").difference_update_query(TLS_OPTIONS),
            connect_args={
                **tls_arguments(url.query, variable),
                "charset": "utf8mb4",
                "cursorclass": _PacketCursor,
                "connect_timeout": 5,
                "read_timeout": 300,
                "write_timeout": 60,
                "init_command": (
                    f"SET SESSION wait_timeout={_SILENCE_SECONDS}, "
                    f"innodb_lock_wait_timeout={LOCK_WAIT_SECONDS + 10}, "
                    "sql_mode='STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'"
                ),
            },
            isolation_level="READ COMMITTED",
            pool_recycle=_SILENCE_SECONDS - 5,
            **ENGINE_OPTIONS,
        )
        event.listen(engine, "do_connect", _connect)
        event.listen(engine, "connect", _learn_packet_size)
        return engine

    def begin(self, connection: Connection) -> None:
        """The first statement begins it."""

    @contextmanager
    def installer_lock(self, connection: Connection) -> Iterator[None]:
        """MySQL commits each CREATE by itself, so a transaction does not keep installers apart."""
        database = connection.exec_driver_sql("SELECT DATABASE()").scalar()
        # Every release must use this name. It is hashed here, as MySQL 9.6 has no MD5().
        name = md5(f"everypage.{database}".encode(), usedforsecurity=False).hexdigest()
        if not connection.scalar(select(func.get_lock(name, _INSTALL_WAIT_SECONDS))):
            raise Unavailable(
                f"Another process has been making the tables for {_INSTALL_WAIT_SECONDS} s: "
                "stop it if it is frozen, and try again."
            )
        try:
            yield
            connection.exec_driver_sql("COMMIT")
        finally:
            if not connection.invalidated:
                connection.exec_driver_sql("SELECT RELEASE_ALL_LOCKS()")

    def classify(self, error: BaseException) -> ErrorKind | None:
        code = error.args[0] if isinstance(error, pymysql.MySQLError) and error.args else None
        return next((kind for kind, codes in _ERROR_CODES.items() if code in codes), None)

    def upsert(
        self, table: Table, key: Sequence[str], replace: Sequence[str], add: Sequence[str]
    ) -> Insert:
        insert = mysql.insert(table)
        changes: dict[str, Any] = {name: insert.inserted[name] for name in replace}
        changes |= {name: table.c[name] + insert.inserted[name] for name in add}
        # INSERT IGNORE would also hide truncation.
        return insert.on_duplicate_key_update(changes or {key[0]: table.c[key[0]]})

    def execute_many(
        self, connection: Connection, statement: Any, rows: Sequence[Mapping[str, Any]]
    ) -> None:
        connection.execute(statement, rows)

    def refresh_statistics(self, connection: Connection, table: Table) -> None:
        """Its planner finds our indexes without."""

    def position(self, whole: Any, part: str | bytes) -> ColumnElement[int]:
        return func.instr(whole, part)

    def hex(self, column: Any) -> ColumnElement[str]:
        return func.lower(func.hex(column))

    def json_value(self, column: Any, field: str, kind: str | None) -> ColumnElement[Any]:
        found = func.json_extract(column, "$." + json.dumps(field, ensure_ascii=False))
        text = case((func.json_type(found) != "NULL", func.json_unquote(found)))
        if kind == "int":
            return cast(text, Numeric(65, 0))
        return type_coerce(text, Double) + literal_column("0e0") if kind == "number" else text

    def change_view(self, connection: Connection, statement: str) -> None:
        # Someone's long query must not hold up a crawl.
        connection.exec_driver_sql("SET SESSION lock_wait_timeout = 10")
        connection.exec_driver_sql(statement, ())

    def use_small_cache(self, connection: Connection) -> None:
        """The cache is the server's."""

    def product(self, connection: Connection) -> str:
        return "MariaDB" if getattr(connection.dialect, "is_mariadb", False) else "MySQL"

    def setup_warnings(self, connection: Connection | None) -> Iterator[SetupWarning]:
        size = connection and connection.exec_driver_sql("SELECT @@max_allowed_packet").scalar()
        if size and size < _NEEDED_PACKET_BYTES:
            detail = f"max_allowed_packet is {size:,}: large pages end as unstorable."
            yield SetupWarning("packet", detail, "Set max_allowed_packet=16M or more.")


DIALECT: Dialect = MySQL()


class _PacketCursor(Cursor):
    """Refuses a statement that is over the server's packet size before it is sent.

    The server would hang up instead, which looks like an outage and would be tried again for ever.
    """

    def execute(self, query: Any, args: Any = None) -> int:
        statement: Any = self.mogrify(query, args)
        limit = getattr(self.connection, "server_packet_bytes", None)
        # A character takes four bytes at most, so few statements need to be measured.
        if limit and 4 * len(statement) > limit:
            size = len(statement.encode() if isinstance(statement, str) else statement)
            if size + _PACKET_HEADER_BYTES > limit:
                why = f"its {size:,} bytes pass the server's max_allowed_packet of {limit:,}"
                raise pymysql.DataError(_PACKET_TOO_LARGE, why)
        return super().execute(statement)


def _connect(_dialect: Any, _record: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
    return SharedContextConnection(*arguments, **options)


def _learn_packet_size(connection: Any, _: object) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT @@max_allowed_packet")
        (connection.server_packet_bytes,) = cursor.fetchone()
