"""toolstash import openapi."""

from typing import Annotated

import typer

from toolstash.cli.importing import options
from toolstash.cli.options import DEFAULT_FILE, AsJson
from toolstash.cli.output import progress


def import_openapi(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The document: a file, a URL or -.")],
    name: options.As,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="The API's base URL, if not the document's.")
    ] = None,
    only: options.Only = None,
    excluded: options.Except = None,
    tags: options.Tags = None,
    prefix: options.Prefix = "",
    reuse: options.ReuseSeconds = None,
    shadow: options.Shadow = False,
    headers: options.Headers = None,
    oauth: Annotated[
        bool,
        typer.Option("--oauth", help="Have each person connect their own account, by the document's flow."),
    ] = False,
    file: options.Into = DEFAULT_FILE,
    as_json: AsJson = False,
) -> None:
    """Make tools from a Swagger 2.0 or OpenAPI 3 document, in JSON or YAML.

    The tools go to NAME.tools.yaml, and the agent file gains what it lacks to use them. Importing again
    rewrites only the tools, and says what changed.

    \b
    Examples:
      toolstash import openapi openapi.yaml --as shop --reuse 60
      toolstash import openapi https://git.example/swagger.v1.json --as gitea --only 'issue*' --shadow
      toolstash import openapi openapi.json --as shop --url https://staging.shop.example/v2 --tag orders
    """
    from toolstash.cli.importing.saving import save_import
    from toolstash.importers.documents import fetch_document, parse_document
    from toolstash.importers.openapi import Whereabouts, offer_of_document

    access = options.access_with(headers)
    with progress("Reading the document"):
        content, fetched_from = (
            fetch_document(source, access) if "://" in source else (options.content_of(source), "")
        )
        offer = offer_of_document(
            parse_document(content), name, Whereabouts(url, fetched_from, access.headers), oauth
        )
    selection = options.selection_of(only, excluded, tags, prefix, reuse, shadow)
    save_import(context, offer, selection, name, file, as_json)
