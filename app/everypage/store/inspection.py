"""Looks at a database without making or changing anything in it."""

from dataclasses import dataclass

from sqlalchemy import Connection, Engine, inspect, select

from everypage.store import schema
from everypage.store.statements import AnyRow


@dataclass(frozen=True)
class Inspection:
    server: str
    installation: AnyRow | None  # None: nothing has started here yet
    missing: list[str]  # tables, and `table.column`
    max_packet_bytes: int | None


def inspect_database(engine: Engine) -> Inspection:
    with engine.connect() as connection:
        dialect = connection.dialect
        name = "MariaDB" if getattr(dialect, "is_mariadb", False) else "MySQL"
        version = ".".join(map(str, (dialect.server_version_info or ())[:3]))
        packet = None
        if dialect.name == "sqlite":
            name = "SQLite"
        else:
            packet = connection.exec_driver_sql("SELECT @@max_allowed_packet").scalar()
        tables = set(inspect(connection).get_table_names())
        installation = None
        if schema.installation.name in tables:
            installation = connection.execute(select(schema.installation)).first()
        missing = _missing(connection, tables) if installation else []
        return Inspection(f"{name} {version}", installation, missing, packet)


def _missing(connection: Connection, tables: set[str]) -> list[str]:
    missing = []
    for name, table in schema.metadata.tables.items():
        if name not in tables:
            missing.append(name)
            continue
        present = {column["name"] for column in inspect(connection).get_columns(name)}
        missing += [f"{name}.{column.name}" for column in table.c if column.name not in present]
    return missing
