"""Runs the `toolstash` command in this process, in an empty folder and with no saved login."""

import io
import json
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from toolstash.cli import main


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Terminal:
    def __init__(self, folder, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys
        monkeypatch.chdir(folder)
        for name in [*(name for name in os.environ if name.startswith("TOOLSTASH_")), "FORCE_COLOR"]:
            monkeypatch.delenv(name, raising=False)
        self.move_home(folder / "home")

    def move_home(self, home):
        """As if on another machine."""
        self.home = home
        self._monkeypatch.setenv("HOME", str(home))
        self._monkeypatch.setenv("XDG_CONFIG_HOME", str(home / ".config"))

    def use(self, url, key):
        self._monkeypatch.setenv("TOOLSTASH_URL", url)
        self._monkeypatch.setenv("TOOLSTASH_KEY", key)

    def write(self, definition, name="agent.yaml"):
        Path(name).write_text(json.dumps(definition, indent=1))

    def __call__(self, command, code=0, stdin=b""):
        """Fails the test unless the command exits with `code`, or any for None, and no unexpected error."""
        self._monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        self._capsys.readouterr()
        try:
            main(shlex.split(command))
        except SystemExit as end:
            out, err = self._capsys.readouterr()
            # A local gateway writes its log to the same stderr, as lines of JSON.
            ran = Ran(end.code or 0, out, re.sub(r'(?m)^\{.*"service":.*\n', "", err))
        assert code in (ran.code, None), ran
        assert "error: Unexpected" not in ran.err, ran.err
        return ran
