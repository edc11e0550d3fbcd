"""Adds to an agent file by inserting text, so that its comments, layout and encoding stay as they are."""

import json
from collections.abc import Iterator
from pathlib import Path

from toolstash.cli.files import as_written, dump_json
from toolstash.cli.output import CliError
from toolstash.definitions.files import read_source
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.wording import kind_of
from toolstash.definitions.yamledits import Splice, appended, block, end_of_line, spliced
from toolstash.definitions.yamlnodes import Node, YamlError, compose
from toolstash.definitions.yamltext import YamlDocument, dump_yaml


def with_additions(path: Path, agent: str, wanted: JsonObject) -> tuple[bytes, list[str], list[str]]:
    """The file with what it lacks of `wanted`; the places added; and those that it has otherwise."""
    exists = path.exists() and path.stat().st_size > 0
    source = read_source(path) if exists else None
    document = as_written(source) if source else {"agent": agent}
    _require_shape(document, wanted, path)
    missing = {key: part for key in wanted if (part := _lacking(document.get(key), wanted[key]))}
    added = [
        place
        for key, part in missing.items()
        for place in ([key] if isinstance(part, list) else [f"{key}.{name}" for name in part])
    ]
    expected = document | {key: _joined(document.get(key), part) for key, part in missing.items()}
    if path.suffix.lower() == ".json":
        text = dump_json(expected)
    elif source:
        text = _inserted(source.text, missing, expected, path)
    else:
        text = "\n".join(dump_yaml({key: value}) for key, value in expected.items())
    encoding = json.detect_encoding(path.read_bytes()) if source else "utf-8"
    upstreams = expected.get("upstreams"), wanted["upstreams"]
    return text.encode(encoding), added, [*_other_urls(*upstreams), *_fewer_scopes(*upstreams)]


def _require_shape(document: Json, wanted: JsonObject, path: Path) -> None:
    if not isinstance(document, dict):
        raise CliError(f"{path} is not an agent file, so it is left alone. Name another with --file.")
    for key, part in wanted.items():
        if not isinstance(document.get(key), type(part) | None):
            raise CliError(f"{path}: `{key}` must be {kind_of(part)}. Nothing was imported.")


def _lacking(present: Json, wanted: Json) -> Json:
    if isinstance(wanted, list):
        paths = [Path(str(each)) for each in present or ()]
        return [each for each in wanted if Path(each) not in paths]
    return {name: value for name, value in wanted.items() if name not in (present or {})}


def _joined(present: Json, part: Json) -> Json:
    return [*(present or ()), *part] if isinstance(part, list) else (present or {}) | part


def _other_urls(present: Json, wanted: JsonObject) -> list[str]:
    return [
        f"upstreams.{name}.{'server' if 'server' in present[name] else 'url'}"
        for name, upstream in wanted.items()
        if isinstance(present[name], dict)
        and "${" not in str(url := present[name].get("url"))
        and (upstream.get("url", url) != url or upstream.get("server") != present[name].get("server"))
    ]


def _fewer_scopes(present: Json, wanted: JsonObject) -> Iterator[str]:
    for name, upstream in wanted.items():
        match present[name]:
            case {"oauth": {"scopes": list(listed)}}:
                needed = upstream.get("oauth", {}).get("scopes", ())
                if lacking := [scope for scope in needed if scope not in listed]:
                    yield f"upstreams.{name}.oauth.scopes (without {', '.join(lacking)})"


def _inserted(text: str, missing: JsonObject, expected: JsonObject, path: Path) -> str:
    try:
        for key, part in missing.items():
            text = spliced(text, _insertion(text, compose(text, follow_aliases=False), key, part))
        if YamlDocument(text).value == expected:
            return text
    except YamlError:
        pass
    raise CliError(
        f"{path} is laid out so that nothing can be added. Add this, and import again:\n{dump_yaml(missing)}"
    )


def _insertion(text: str, root: Node, key: str, part: Json) -> Splice:
    members = {name.value: (name, node) for name, node in root.value}
    if key not in members:
        return appended(text, root, {key: part}, before=members.get("tools", (None,))[0])
    name, node = members[key]
    if node.kind != "scalar":
        return appended(text, node, part)
    # The key is there with nothing under it, or with a word for null.
    if node.value:
        return node.start, node.end, json.dumps(part)
    end = end_of_line(text, name.end)
    return end, end, block(part, name.column + 2)
