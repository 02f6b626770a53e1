"""SQL: the schema and its queries."""
