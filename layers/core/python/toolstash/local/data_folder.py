"""`.toolstash/`, where `toolstash dev` keeps its data from one start to the next."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from uuid import UUID, uuid4

import msgspec

from toolstash.definitions import limits
from toolstash.local.errors import LocalError
from toolstash.store import layout

FOLDER_NAME = ".toolstash"
DATABASE = "data.sqlite"
# Of the tables below, kept as SQLite's `user_version`. Each item has a format of its own besides.
FORMAT = 1
HISTORY_DAYS = 30
_TABLES = """
CREATE TABLE items (pk TEXT, sk TEXT, ttl REAL, item TEXT NOT NULL, PRIMARY KEY (pk, sk));
CREATE INDEX items_by_ttl ON items (ttl);
CREATE TABLE objects (key TEXT PRIMARY KEY, stored_at REAL NOT NULL, body BLOB NOT NULL);
CREATE TABLE kms_key (id TEXT NOT NULL, material BLOB NOT NULL);
CREATE TABLE admin_key (token TEXT NOT NULL);
"""
# All that gives a past result as a current one. Nothing told the gateway of changes while it was down.
_RESULTS = (layout.ENTRIES, layout.VALUES, layout.CONVERSATIONS)
# As the deployed bucket's lifecycle rules have it.
_OBJECT_DAYS = {layout.RESULT_OBJECTS: layout.RESULT_OBJECT_DAYS, layout.HISTORY_OBJECTS: HISTORY_DAYS + 1}
_WITHOUT_IT = "To start without it, use --fresh."


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Make it or tidy it, and keep any other server out until the block ends or this process dies."""
        with ExitStack() as stack:
            try:
                self._make()
                fcntl.flock(
                    stack.enter_context((self.path / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB
                )
                with closing(self.connect()) as database:
                    self._require_format(database)
                    _require_whole(database)
                    _drop_what_has_ended(database)
            except BlockingIOError:
                raise LocalError(
                    f"Another `toolstash dev` is using {self.path}. Stop that one. {_WITHOUT_IT}"
                ) from None
            except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
                raise LocalError(f"Can't use the data in {self.path}: {error}. {_WITHOUT_IT}") from None
            yield

    def connect(self) -> sqlite3.Connection:
        """Its user sees to it that only one thread uses it at a time."""
        database = sqlite3.connect(self.path / DATABASE, check_same_thread=False)
        # A commit outlasts a crash of the process. One of the machine may lose the last, but damages nothing.
        database.execute("PRAGMA synchronous = NORMAL")
        # What is erased must not stay in the file's free pages.
        database.execute("PRAGMA secure_delete = ON")
        return database

    def admin_key(self) -> str | None:
        """The one that `dev` printed last."""
        with closing(self.connect()) as database:
            return next((token for (token,) in database.execute("SELECT token FROM admin_key")), None)

    def keep_admin_key(self, token: str) -> None:
        with closing(self.connect()) as database, database:
            database.execute("DELETE FROM admin_key")
            database.execute("INSERT INTO admin_key VALUES (?)", [token])

    def _make(self) -> None:
        self.path.mkdir(mode=0o700, exist_ok=True)
        self.path.chmod(0o700)
        (self.path / ".gitignore").write_text("*\n")
        # SQLite gives its other files the mode of this one.
        (self.path / DATABASE).touch(mode=0o600)

    def _require_format(self, database: sqlite3.Connection) -> None:
        [[stored]] = database.execute("PRAGMA user_version")
        if stored > FORMAT:
            raise LocalError(
                f"A newer release of toolstash stored the data in {self.path}: its format is {stored}, "
                f"and this one reads up to {FORMAT}. {_WITHOUT_IT}"
            )
        database.execute("PRAGMA journal_mode = WAL")
        if stored == 0:
            with database:
                database.executescript(f"BEGIN; {_TABLES} PRAGMA user_version = {FORMAT};")
                database.execute("INSERT INTO kms_key VALUES (?, ?)", [str(uuid4()), os.urandom(32)])


def _require_whole(database: sqlite3.Connection) -> None:
    """Damage would otherwise show as a store that is down, after writes that may have spread it."""
    [[verdict]] = database.execute("PRAGMA integrity_check(1)")
    tables = {f"{sql};" for (sql,) in database.execute("SELECT sql FROM sqlite_master WHERE sql NOTNULL")}
    try:
        if verdict != "ok" or tables != set(_TABLES.strip().splitlines()):
            raise ValueError
        [(key_id, _)] = database.execute("SELECT id, material FROM kms_key WHERE length(material) = 32")
        UUID(str(key_id))
        database.execute("SELECT token FROM admin_key").fetchall()
        for (item,) in database.execute("SELECT item FROM items"):
            msgspec.json.decode(item, type=msgspec.Raw)
    except (ValueError, sqlite3.Error):
        raise sqlite3.DatabaseError(f"{DATABASE} is damaged, and has been left as it is") from None


def _drop_what_has_ended(database: sqlite3.Connection) -> None:
    now = time.time()
    with database:
        database.execute("DELETE FROM items WHERE ttl < ?", [now])
        for prefix in _RESULTS:
            database.execute("DELETE FROM items WHERE pk GLOB ?", [f"{prefix}*"])
        for prefix, days in _OBJECT_DAYS.items():
            database.execute(
                "DELETE FROM objects WHERE key GLOB ? AND stored_at < ?",
                [f"{prefix}*", now - days * limits.DAY],
            )
    # The log still has copies of what was deleted, here or by an erasure.
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
