"""Agent files on disk, with their line numbers. The server never imports this."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolstash.definitions import checks
from toolstash.definitions.base import Place
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.yamltext import YamlDocument, YamlError

# JSON allows these inside a string, where a YAML parser refuses them or takes them for line breaks.
_PLAIN_ONLY_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


@dataclass(frozen=True)
class Located:
    """A finding, and where in a file it is."""

    path: Path
    line: int | None
    finding: Finding

    @property
    def position(self) -> str:
        return f"{self.path}:{self.line}" if self.line else str(self.path)

    def __str__(self) -> str:
        return f"{self.position}: {self.finding}"


class AgentFileError(Exception):
    """Prints as one `file:line: place: message` line for each problem."""

    def __init__(self, problems: Sequence[Located]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = list(problems)


@dataclass(frozen=True)
class AgentFile:
    path: Path
    text: str = field(repr=False)
    _parsed: YamlDocument = field(repr=False)

    @property
    def document(self) -> Json:
        return self._parsed.value

    def line_of(self, place: Place) -> int:
        """For a place that isn't in the file, the line of the nearest one around it."""
        return self._parsed.line_of(place)

    def locate(self, findings: Sequence[Finding]) -> list[Located]:
        located = (Located(self.path, self.line_of(finding.place), finding) for finding in findings)
        return sorted(located, key=lambda each: each.line or 0)

    def refusal(self, errors: Sequence[JsonObject]) -> AgentFileError:
        """A gateway's `errors` about this file, each with its line."""
        return AgentFileError(self.locate([Finding(tuple(each["path"]), each["message"]) for each in errors]))


def read_agent_file(path: Path | str) -> AgentFile:
    """Reads YAML 1.2 or JSON, in UTF-8 or UTF-16. Raises AgentFileError."""
    path = Path(path)
    try:
        text = _read_text(path)
        return AgentFile(path, text, YamlDocument(text))
    except OSError as error:
        line, message = None, f"can't be read: {error.strerror}"
    except UnicodeDecodeError as error:
        line, message = error.object.count(b"\n", 0, error.start) + 1, "is not valid UTF-8; save it as UTF-8"
    except json.JSONDecodeError as error:
        line, message = error.lineno, f"is not valid JSON at column {error.colno}: {error.msg}"
    except RecursionError:
        line, message = None, "is nested too deeply"
    except YamlError as error:
        line, message = error.line, error.message
    raise AgentFileError([Located(path, line, Finding((), message))])


def load_checked(
    path: Path | str, syntax_error: checks.SyntaxCheck | None = None
) -> tuple[AgentFile, list[Located]]:
    """A file that passes every check, and the warnings about it. Raises AgentFileError."""
    file = read_agent_file(path)
    try:
        agent = checks.check(file.document, syntax_error)
    except Invalid as invalid:
        raise AgentFileError(file.locate(invalid.findings)) from None
    return file, file.locate(checks.warnings(agent))


def _read_text(path: Path) -> str:
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data))
    if path.suffix.lower() != ".json":
        return text
    # YAML would take a stray comment or an unquoted word for text.
    json.loads(text, parse_int=str)
    return _PLAIN_ONLY_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
