"""Puts advice in an agent file. Included files are generated, so their tools' settings go there too."""

import json
from contextlib import suppress

from toolstash.advice.proposals import Advice
from toolstash.cli.files import as_written, dump_json, replace_file
from toolstash.cli.output import CliError
from toolstash.definitions import includes
from toolstash.definitions.checks import check
from toolstash.definitions.files import AgentFile, read_source
from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.yamledits import edited
from toolstash.definitions.yamlnodes import YamlError
from toolstash.definitions.yamltext import YamlDocument


def write_advice(file: AgentFile, advice: Advice) -> None:
    text = _advised_text(file, advice)
    # Reading a long history takes a while.
    if read_source(file.path).text != file.text:
        raise CliError(f"{file.path} was changed meanwhile, so it is left alone. Run this again.")
    replace_file(file.path, text.encode(json.detect_encoding(file.path.read_bytes())))


def _advised_text(file: AgentFile, advice: Advice) -> str:
    own, included = as_written(file.sources[0]), [source.value for source in file.sources[1:]]
    beneath = includes.combine({"tools": includes.globs_in(own.get("tools"))}, included)
    for path, value in (change for proposal in advice.proposals for change in proposal.changes):
        own = _laid_over(own, beneath, path, value)
    if file.path.suffix.lower() == ".json":
        return dump_json(own)
    with suppress(YamlError, Invalid):
        text = edited(file.text, own)
        whole = includes.combine(YamlDocument(text).value, included)
        if check(whole).definition == check(advice.definition).definition:
            return text
    raise CliError(f"{file.path} is laid out so that it can't be edited in place. Make the changes by hand.")


def _laid_over(own: JsonObject, beneath: Json, path: tuple[str, ...], value: Json) -> JsonObject:
    """The file's own settings, such that with those beneath them the value at `path` is this one."""
    name, rest = path[0], path[1:]
    below = beneath.get(name) if isinstance(beneath, dict) else None
    if rest:
        return own | {name: _laid_over(own.get(name) or {}, below, rest, value)}
    if isinstance(value, dict) and isinstance(below, dict):
        stated = own.get(name) or {}
        settings = {key: each for key, each in value.items() if key in stated or below.get(key) != each}
        return own | {name: settings | dict.fromkeys(key for key in below if key not in value)}
    if value is None and below is None:
        return {key: member for key, member in own.items() if key != name}
    return own | {name: value}
