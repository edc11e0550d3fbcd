"""toolstash login."""

import json
import os
from typing import Annotated

import typer

from toolstash.cli import saved
from toolstash.cli.connection import Connection, plain_url
from toolstash.cli.options import AsJson
from toolstash.cli.output import CliError, print_json, progress, say, warn
from toolstash.cli.prompts import ask_privately


def login(
    stack: Annotated[
        str | None, typer.Option(metavar="NAME", help="Get an admin key with your AWS credentials.")
    ] = None,
    region: Annotated[str | None, typer.Option(metavar="NAME", help="The stack's AWS Region.")] = None,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="The AWS profile to use.")] = None,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Use a key that you have, from a prompt or stdin."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Choose a gateway, and save a key for it.

    \b
    Examples:
      toolstash login --stack toolstash --region eu-west-1
      toolstash login --url https://tools.example.com < key.txt
    """
    if stack and not url:
        with progress(f"Asking the stack {stack} for a key"):
            connection = _from_stack(stack, region, profile)
    elif url and not stack:
        connection = _verified(Connection(plain_url(url), ask_privately("Key").strip()))
    else:
        raise typer.BadParameter("Give either --stack NAME or --url URL.")
    saved.remember("login", {"url": connection.url, "key": connection.key})
    if as_json:
        print_json({"url": connection.url})
    else:
        say(f"Logged in to {connection.url}. The key is in {saved.path_of('login')}.")
    if overriding := [name for name in ("TOOLSTASH_URL", "TOOLSTASH_KEY") if os.environ.get(name)]:
        warn(f"Unset {' and '.join(overriding)}, or commands won't use this login.")


def _verified(connection: Connection) -> Connection:
    from toolstash.client import ToolstashError

    if not connection.key:
        raise CliError("No key was given. Type it at the prompt, or pipe it in.")
    try:
        connection.ask("GET", "/agents")
    except ToolstashError as error:
        if error.status == 401:
            raise CliError(f"{connection.url} doesn't know that key.") from None
        # An agent key is a real key, though this route is not for it.
        if error.status != 403:
            raise
    return connection


def _from_stack(stack: str, region: str | None, profile: str | None) -> Connection:
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError, NoRegionError

    try:
        session = boto3.Session(profile_name=profile, region_name=region or os.environ.get("AWS_REGION"))
        described = session.client("cloudformation").describe_stacks(StackName=stack)["Stacks"][0]
        outputs = {output["OutputKey"]: output["OutputValue"] for output in described.get("Outputs", ())}
        if not {"Url", "AdminFunction"} <= outputs.keys():
            raise CliError(f"{stack} has no Url and AdminFunction outputs. Is it a deployed toolstash stack?")
        event = json.dumps({"action": "create_admin_key", "name": "toolstash login"})
        reply = session.client("lambda").invoke(FunctionName=outputs["AdminFunction"], Payload=event)
        payload = json.load(reply["Payload"])
    except NoRegionError:
        raise CliError("No AWS Region is chosen. Add --region, or set AWS_REGION.") from None
    except ClientError as error:
        raise CliError(
            f"AWS refused, in {session.region_name}: {error.response['Error']['Message']}"
        ) from None
    except BotoCoreError as error:
        raise CliError(f"AWS couldn't be asked: {error}") from None
    if "FunctionError" in reply:
        raise CliError(f"The stack's admin function failed: {payload.get('errorMessage')}")
    return Connection(plain_url(outputs["Url"]), payload["key"])
