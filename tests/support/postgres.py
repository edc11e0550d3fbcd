"""A real PostgreSQL, which listens only on a socket in a temporary folder."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pg8000.native

from tests.support.prerequisites import require

_DEBIANS = list(Path("/usr/lib/postgresql").glob("*/bin/initdb"))


@contextmanager
def running_postgres():
    """A connection to an empty database."""
    # Debian keeps these off PATH.
    programs = Path(require("initdb", *map(str, _DEBIANS))).resolve().parent
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with TemporaryDirectory(dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C")
        run("pg_ctl", "start", "-l", "log", "-o", f"-c listen_addresses='' -c fsync=off -k {folder} -p 5432")
        try:
            socket = f"{folder}/.s.PGSQL.5432"
            with pg8000.native.Connection("test", unix_sock=socket, database="postgres") as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
