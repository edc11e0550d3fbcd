"""Whether SQL only reads. Doubt means a write.

sqlglot is lenient, and reads some quotes and comments otherwise than a database does. So a text is first cut
into pieces by rules that refuse whatever can be read in two ways, and sqlglot parses what is left of it.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from sqlglot import Dialect as SqlglotDialect
from sqlglot import exp

from toolstash.definitions.read_rules import CallKind, Dialect
from toolstash.rules.statements.sql_dialects import SYNTAX, Grammar, grammar_of

# Some nestings make the parser try each level several times, which could take it hours.
_STEPS_FOR_EACH_PIECE = 10
_SCHEMA_PRAGMAS = "(?:table_x?info|table_list|index_list|index_x?info|foreign_key_list)"
# These act with no brackets after them, and even in quotes: `ids.nextval`, `FROM 'pragma_optimize'`.
_ACTS_BY_NAME = re.compile(rf"\b(?:nextval\b|currval\b|pragma_(?!{_SCHEMA_PRAGMAS}\b))", re.IGNORECASE)
_MOMENTARY = re.compile(
    r"'\s*(?:now|today|tomorrow|yesterday)\b[\s\d:]*'|\"now\""
    r"|\b(?:pg_stat\w*|pg_locks|processlist|performance_schema|tablesample|using\s+sample)\b",
    re.IGNORECASE,
)
# With fewer arguments than this, they take the present for the one that is missing.
_STEADY_FROM = {"age": 2, "strftime": 2} | dict.fromkeys(
    ("date", "datetime", "julianday", "time", "unixepoch", "unix_timestamp"), 1
)
# The next three match an outline: a statement's pieces, in lower case, with a space after each.
_EXPLAIN = re.compile(r"explain (?:\( (?:\w+ |, )+\) |analy[sz]e |verbose |query plan |format = \w+ )*")
_SHOW = re.compile(
    r"show (?:create )?(?:[\w\"`'.]+ )+|(?:describe|desc|summarize) [\w\"`]+ (?:\. [\w\"`]+ )?"
)
_PRAGMA = re.compile(rf"pragma {_SCHEMA_PRAGMAS} (?:\( \S+ \) )?")
_CHANGES_OR_LOCKS = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.NextValueFor, exp.Operator)
_SOURCES = (exp.Table, exp.Lateral, exp.Unnest)


class _Piece(NamedTuple):
    kind: str
    text: str


def kind_of(sql: str, dialect: Dialect | None) -> CallKind:
    statements = _statements(sql, grammar_of(dialect))
    if not statements or _ACTS_BY_NAME.search(sql):
        return "write"
    kinds = {_kind_of_statement(pieces, dialect) for pieces in statements}
    if "write" in kinds:
        return "write"
    return "volatile" if "volatile" in kinds or _MOMENTARY.search(sql) else "read"


def _statements(sql: str, grammar: Grammar) -> list[list[_Piece]]:
    """Each statement's pieces, without comments or what strings hold. There are none if any is in doubt."""
    statements: list[list[_Piece]] = [[]]
    for lexeme in grammar.lexeme.finditer(sql):
        kind, text = str(lexeme.lastgroup), lexeme[0]
        if kind == "doubt":
            return []
        if text == ";":
            statements.append([])
        elif kind == "string":
            statements[-1].append(_Piece(kind, "''"))
        elif kind == "quoted" and not text[1:-1].isidentifier():
            statements[-1].append(_Piece(kind, f"{text[0]}_{text[-1]}"))
        elif kind != "blank":
            statements[-1].append(_Piece(kind, text.lower() if text.isascii() else text))
    return [pieces for pieces in statements if pieces]


def _kind_of_statement(pieces: list[_Piece], dialect: Dialect | None) -> CallKind:
    grammar, outline = grammar_of(dialect), "".join(f"{piece.text} " for piece in pieces)
    if dialect == "sqlite" and _PRAGMA.fullmatch(outline):
        return "read"
    words = {piece.text for piece in pieces if piece.kind == "word"}
    # To SQL Server, an unknown first word is a procedure to run.
    if dialect not in ("tsql", None):
        if _SHOW.fullmatch(outline) and grammar.writing.isdisjoint(words - {"create"}):
            return "volatile"
        if explain := _EXPLAIN.match(outline):
            explained = pieces[explain[0].count(" ") :]
            return "volatile" if _is_pure_query(explained, dialect) else "write"
    if not _is_pure_query(pieces, dialect):
        return "write"
    return "volatile" if words & grammar.volatile or _takes_the_present(pieces) else "read"


def _is_pure_query(pieces: list[_Piece], dialect: Dialect | None) -> bool:
    grammar = grammar_of(dialect)
    if not pieces or pieces[0].text not in grammar.openings:
        return False
    if any(piece.text in grammar.writing for piece in pieces):
        return False
    text, starts = _joined(pieces)
    tree = _parsed(text, dialect, len(pieces) * _STEPS_FOR_EACH_PIECE)
    if not isinstance(tree, exp.Query | exp.Values):
        return False
    known, nodes = grammar.pure | grammar.volatile, list(tree.walk())
    for node in nodes:
        if isinstance(node, _CHANGES_OR_LOCKS):
            return False
        # A word of the syntax may also name someone's function. sqlglot takes `FROM over(1)` for a table.
        if isinstance(node, exp.TableAlias) and not node.this:
            return False
        if isinstance(node, exp.Func) and "start" in node.meta:
            name = text[node.meta["start"] : node.meta["end"] + 1]
            if name not in known and name not in ("array", "row", "all", "some"):
                return False
    if dialect in ("postgres", None) and _may_call_by_dot(nodes):
        return False
    aliases = (node for node in nodes if isinstance(node, exp.TableAlias))
    alias_starts = {alias.this.meta.get("start") for alias in aliases}
    return all(starts[index] in alias_starts for index in _unknown_calls(pieces, known))


def _joined(pieces: list[_Piece]) -> tuple[str, list[int]]:
    """The text for sqlglot, and where each piece starts in it. An operator's characters stay together."""
    text, starts, previous = "", [], "symbol"
    for kind, piece in pieces:
        is_prefixed = kind == "string" and text[-2:] in (" e", " n", " x", " b")
        continues_operator = kind == previous == "symbol" and text[-1:] + piece not in ("--", "/*", "//")
        if not (is_prefixed or continues_operator):
            text += " "
        starts.append(len(text))
        text, previous = text + piece, kind
    return text, starts


def _parsed(text: str, dialect: Dialect | None, most_steps: int) -> exp.Expr | None:
    language = SqlglotDialect.get_or_raise(dialect)
    try:
        parser = _with_budget(language.parser_class)(dialect=language)
        parser.steps_left = most_steps
        trees: list[exp.Expr | None] = parser.parse(language.tokenize(text), text)
    except Exception:
        # Beside its own errors, odd text makes sqlglot raise IndexError, RecursionError and more.
        return None
    return trees[0] if len(trees) == 1 else None


@cache
def _with_budget(parser_class: type) -> Any:
    """sqlglot's own `max_nodes` doesn't stop it where it only goes back and forth, as in `UNION (UNION (`."""

    class BudgetedParser(parser_class):  # type: ignore[misc]
        steps_left = 0

        def _advance(self, times: int = 1) -> None:
            self.steps_left -= 1
            if self.steps_left < 0:
                raise TimeoutError
            super()._advance(times)

    return BudgetedParser


def _unknown_calls(pieces: list[_Piece], known: frozenset[str]) -> Iterator[int]:
    """The places of what may be a call of an unknown function.

    This goes by the text, since sqlglot's tree gives one name to the like functions of all databases.
    """
    for index in range(1, len(pieces) - 1):
        before, (kind, text), after = pieces[index - 1 : index + 2]
        if after.text == "(" and kind in ("word", "quoted"):
            is_in_a_schema = before.text == "." and pieces[index - 2].text != "pg_catalog"
            if is_in_a_schema or not (text in known or text in SYNTAX):
                yield index
        elif text == "." and before.kind not in ("word", "quoted") and after.kind != "value":
            # PostgreSQL reads `(1).bump` as `bump(1)`.
            yield index


def _may_call_by_dot(nodes: list[exp.Expr]) -> bool:
    """After `FROM generate_series(1, 3) n`, PostgreSQL reads `n.bump` as `bump(n)`."""
    sources = (node for node in nodes if isinstance(node, _SOURCES))
    functions = [each for each in sources if not _is_relation(each)]
    if not functions:
        return False
    columns_of = {each.alias: {each.alias, "key", "value", *each.alias_column_names} for each in functions}
    if "" in columns_of:
        # Without an alias, a function's rows go by its own name.
        return any(isinstance(node, exp.Column) and node.table for node in nodes)
    qualified = (node for node in nodes if isinstance(node, exp.Column) and node.table in columns_of)
    return any(not column.is_star and column.name not in columns_of[column.table] for column in qualified)


def _is_relation(source: exp.Expr) -> bool:
    return isinstance(source.this, exp.Identifier | exp.Subquery)


def _takes_the_present(pieces: list[_Piece]) -> bool:
    return any(
        _count_arguments(pieces[index + 2 :]) < _STEADY_FROM[piece.text]
        for index, piece in enumerate(pieces[:-1])
        if piece.text in _STEADY_FROM and pieces[index + 1].text == "("
    )


def _count_arguments(after_bracket: list[_Piece]) -> int:
    count, depth = 0, 0
    for piece in after_bracket:
        if piece.text in (")", "]") and depth == 0:
            break
        depth += (piece.text in ("(", "[")) - (piece.text in (")", "]"))
        count = max(count, 1) + (piece.text == "," and depth == 0)
    return count
