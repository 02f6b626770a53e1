"""Parquet, with the narrowest column types that hold every value exactly."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from everypage.report.formats.table import Column, Table, cell_text

ROW_GROUP_BYTES = 8 * 2**20


def write_parquet(table: Table, file: BinaryIO) -> None:
    schema = pa.schema([(column.name, _column_type(column)) for column in table.columns])
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for rows in _row_groups(table):
            arrays = list(map(_array, zip(*rows, strict=True), schema.types))
            writer.write_batch(pa.record_batch(arrays, schema=schema))
            rows.clear()


def _row_groups(table: Table) -> Iterator[list[list[Any]]]:
    rows, total_bytes = [], 0
    for row, size_bytes in table.rows():
        rows.append(row)
        total_bytes += size_bytes
        if total_bytes >= ROW_GROUP_BYTES:
            yield rows
            rows, total_bytes = [], 0
    if rows:
        yield rows


def _column_type(column: Column) -> Any:
    if column.name == "fetched_at" and not column.group:
        return pa.timestamp("us", tz="UTC")
    if column.types == {bool}:
        return pa.bool_()
    if column.types == {int} and column.largest_int < 2**63:
        return pa.int64()
    if column.types in ({float}, {int, float}) and column.largest_int <= 2**53:
        return pa.float64()
    if column.types == {list} and column.member_types <= {str}:
        return pa.list_(pa.string())
    return pa.string()


def _array(values: tuple[Any, ...], kind: Any) -> Any:
    if pa.types.is_string(kind):
        return pa.array([None if value is None else cell_text(value) for value in values], kind)
    if pa.types.is_timestamp(kind):
        return pa.array([value and datetime.fromisoformat(value) for value in values], kind)
    return pa.array(values, kind)
