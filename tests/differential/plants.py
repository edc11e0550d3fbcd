"""Faults that toolstash has had, to put back and see that the comparison finds them."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import NamedTuple

from tests.differential.ways import Functions, HttpApi, McpServer


class Plant(NamedTuple):
    way: type
    is_singly: bool
    # The member of `Observed` in which it must show.
    shows_in: str
    target: str
    # From what the target was, what it is to be.
    change: Callable

    def sow(self, monkeypatch):
        monkeypatch.setattr(self.target, self.change(resolve_name(self.target)))


def _giving(value):
    return lambda _: lambda *_: value


def _unchanged(_):
    return lambda value: value


def _whole_as_integer(read):
    return lambda text: int(read(text)) if read(text) % 1 == 0 else read(text)


def _with_every_field_set(load):
    def filled(codec, value):
        loaded = load(codec, value)
        return load(codec, loaded.model_dump()) if hasattr(loaded, "model_dump") else loaded

    return filled


PLANTS = {
    "a GET that sets a status is reused": Plant(
        HttpApi, True, "writes_received", "toolstash.importers.offers.says_it_writes", _giving(False)
    ),
    "the order of keys doesn't count": Plant(
        HttpApi, False, "answers", "toolstash.definitions.jsontext.ordered", _unchanged
    ),
    "2.0 is sent as 2": Plant(
        HttpApi, False, "final_state", "toolstash.definitions.jsontext._number", _whole_as_integer
    ),
    "an error's text is reused": Plant(
        HttpApi, True, "answers", "toolstash.rules.soft_failures._holds_error_text", _giving(False)
    ),
    "a document beside structured content is lost": Plant(
        McpServer, False, "answers", "toolstash.runners.mcp.results._beyond", _giving([])
    ),
    "unset fields are wiped": Plant(
        Functions, False, "final_state", "toolstash.client.values._TypedCodec.load", _with_every_field_set
    ),
    "an object's attributes don't count": Plant(
        Functions, True, "reads_received", "toolstash.client.captures._attributes", _giving({})
    ),
}
