"""toolstash init."""

import json
import shlex
from pathlib import Path
from typing import Any

from toolstash.cli.options import DEFAULT_FILE, File
from toolstash.cli.output import CliError, say

_SCHEMA_NAME = "agent.schema.json"


def init(file: File = DEFAULT_FILE) -> None:
    """Write a starter agent file, and a JSON Schema for editors.

    Neither replaces a file that exists.

    \b
    Examples:
      toolstash init
      toolstash init agents/support.yaml
    """
    if file.exists():
        raise CliError(f"{file} exists already, and is unchanged. Name another: toolstash init FILE")
    file.parent.mkdir(parents=True, exist_ok=True)
    _create(file, _starter(as_json=file.suffix.lower() == ".json"))
    if not file.with_name(_SCHEMA_NAME).exists():
        _create(file.with_name(_SCHEMA_NAME), json.dumps(_schema_for_editors(), indent=2) + "\n")
    say(f"\nServe it:\n  toolstash dev {shlex.quote(str(file))}")
    say("Then, with the URL and key that it prints:\n  toolstash call shipping_quote kilograms=2")


def _create(path: Path, text: str) -> None:
    with path.open("x", encoding="utf-8") as stream:
        stream.write(text)
    say(f"Wrote {path}")


def _starter(as_json: bool) -> str:
    from toolstash.definitions.yamltext import YamlDocument

    text = Path(__file__).with_name("starter.yaml").read_text(encoding="utf-8")
    if as_json:
        return json.dumps(YamlDocument(text).value, indent=2) + "\n"
    return f"# yaml-language-server: $schema={_SCHEMA_NAME}\n{text}"


def _schema_for_editors() -> dict[str, Any]:
    from toolstash.definitions.models import AgentDefinition

    schema = AgentDefinition.model_json_schema()
    methods = schema["$defs"]["Http"]["properties"]["method"]["enum"]
    methods.extend([method.lower() for method in methods])
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "toolstash agent"}
