"""`read_only` as a rule, for a tool that reads in some calls and writes in others."""

from typing import Annotated, Literal, TypeAlias

from toolstash.definitions.base import Model, Text, doc

Dialect: TypeAlias = Literal[
    "postgres", "mysql", "sqlite", "bigquery", "duckdb", "oracle", "redshift", "snowflake", "trino", "tsql"
]
# A volatile call is a read whose value changes by itself, as that of `SELECT now()` does.
CallKind: TypeAlias = Literal["read", "volatile", "write"]


class ReadRule(Model):
    """Tells which calls are reads. It has one of `sql`, `graphql` and `when`."""

    sql: Annotated[Text | None, doc("The argument that holds SQL.")] = None
    dialect: Annotated[Dialect | None, doc("The database's SQL. Without it, only plain SQL is a read.")] = (
        None
    )
    graphql: Annotated[Text | None, doc("The argument that holds a GraphQL document.")] = None
    when: Annotated[Text | None, doc("JMESPath on the arguments; truthy is a read.")] = None

    @property
    def argument(self) -> str | None:
        """The argument whose text is judged."""
        return self.sql or self.graphql
