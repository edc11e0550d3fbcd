"""toolstash init."""

import json
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from toolstash.cli.options import DEFAULT_FILE, File
from toolstash.cli.output import CliError, say, warn

_SCHEMA_NAME = "agent.schema.json"
_APP = '''\
"""The CDK app: `cdk deploy` runs this. The stack's name and settings are in cdk.json."""

import sys

from aws_cdk import App
from toolstash.cdk import InvalidSettings, ToolstashStack

app = App()
try:
    ToolstashStack(app)
except InvalidSettings as error:
    sys.exit(str(error))
app.synth()
'''


def init(
    file: File = DEFAULT_FILE,
    stack: Annotated[
        bool, typer.Option("--stack", help="Also write app.py and cdk.json beside it, for `cdk deploy`.")
    ] = False,
) -> None:
    """Write a starter agent file, and a JSON Schema for editors.

    No file that exists is replaced. With --stack, an agent file that exists is kept as it is.

    \b
    Examples:
      toolstash init
      toolstash init agents/support.yaml
      toolstash init --stack
    """
    if stack:
        _refuse_another_app(file.parent)
    elif file.exists():
        raise CliError(f"{file} exists already, and is unchanged. Name another: toolstash init FILE")
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists():
        _create(file, _starter(as_json=file.suffix.lower() == ".json"))
    if not file.with_name(_SCHEMA_NAME).exists():
        _create(file.with_name(_SCHEMA_NAME), json.dumps(_schema_for_editors(), indent=2) + "\n")
    if stack:
        _create_app(file)
    else:
        say(f"\nServe it:\n  toolstash dev {shlex.quote(str(file))}")
        say("Then, with the URL and key that it prints:\n  toolstash call shipping_quote kilograms=2")


def _refuse_another_app(folder: Path) -> None:
    for path in (folder / "app.py", folder / "cdk.json"):
        if path.exists():
            raise CliError(
                f"{path} exists already, so nothing was written. Use another folder, or add "
                '`toolstash.cdk.Toolstash(stack, "Tools")` to a CDK app of your own.'
            )


def _create_app(agent_file: Path) -> None:
    folder = agent_file.parent
    configuration = {
        "app": f'"{_python_from(folder)}" app.py',
        "versionReporting": False,
        "context": {"name": "toolstash", "lambdaFunctions": [], "bedrockModels": []},
    }
    _create(folder / "app.py", _APP)
    _create(folder / "cdk.json", json.dumps(configuration, indent=2) + "\n")
    steps = [
        *([f"cd {shlex.quote(str(folder))}"] if folder != Path() else []),
        "npx aws-cdk bootstrap   # once for each account and Region",
        "npx aws-cdk deploy",
        "toolstash login --stack toolstash",
        "toolstash doctor",
        f"toolstash apply {shlex.quote(agent_file.name)}",
    ]
    say("\n  ".join(["\nDeploy it, with your AWS credentials:", *steps]))
    if find_spec("aws_cdk") is None:
        warn("The CDK library isn't installed. First install toolstash again, with its [deploy] extra.")


def _python_from(folder: Path) -> Path:
    """This Python, which has toolstash whether or not its environment is active.

    One inside the folder is named relative to it, so that cdk.json also works in another clone.
    """
    python, folder = Path(sys.executable), folder.absolute()
    return python.relative_to(folder) if python.is_relative_to(folder) else python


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
    from toolstash.definitions.base import TOOL_GLOB_PATTERN
    from toolstash.definitions.model_schemas import schema_of
    from toolstash.definitions.models import AgentDefinition

    schema = schema_of(AgentDefinition)
    methods = schema["$defs"]["Method"]["enum"]
    methods.extend([method.lower() for method in methods])
    # What only a file can say: the gateway gets one whole definition.
    fields = schema["properties"]
    fields["include"] = {
        "type": "array",
        "items": {"type": "string"},
        "description": "Files with more tools.",
    }
    tools = fields["tools"]
    tools["propertyNames"] = {"pattern": TOOL_GLOB_PATTERN}
    tools["additionalProperties"] = {"anyOf": [tools["additionalProperties"], {"type": "null"}]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "toolstash agent"}
