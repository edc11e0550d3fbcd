"""What every kind of tool must do, found from the models: so a new kind is held to it too."""

from typing import Annotated, Any, get_args, get_origin

import pytest
from msgspec.structs import replace

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import Model, fields_of
from toolstash.definitions.jsontext import strings
from toolstash.definitions.kinds.http import Method
from toolstash.definitions.models import KINDS, AgentDefinition, Tool
from toolstash.rules.fingerprints import COSMETIC_FIELDS, Fingerprints
from toolstash.rules.snapshots import Snapshot
from toolstash.rules.succession import succeed

SECRET = "${secret:key}"
# By kind, the fields that a runner never expands, and those that change no result.
NEVER_EXPANDED = {
    "http": {"upstream", "response_headers", "paginate"},
    "mcp": {"upstream", "tool", "server"},
    "code": {"source", "tools"},
    "ai": {"instruction", "tools", "output", ("model", "options")},
}
# What an upstream supplies counts, and its name doesn't.
COSMETIC = {"http": {("upstream",)}, "mcp": {("upstream",)}, "ai": {("model", "price")}}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=lambda kind: kind.name)


def sample(annotation, text):
    """A value of that type, in which every free string is `text` and every field is set."""
    options = [option for option in get_args(annotation) if option is not type(None)]
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return annotation(**{field.name: sample(field.type, text) for field in fields_of(annotation)})
    if get_origin(annotation) is Annotated:
        return sample(options[0], text)
    if annotation is Method:
        return Method.OPTIONS
    if get_origin(annotation) is dict:
        return {"member": sample(options[-1], text)}
    if get_origin(annotation) is list:
        return [sample(options[0], text)]
    if annotation in (str, Any):
        return text
    if options:
        return options[-1] if isinstance(options[-1], str) else sample(options[0], text)
    return annotation(7)


def leaves(model, place=()):
    for name in model.__struct_fields__:
        member = getattr(model, name)
        yield from leaves(member, (*place, name)) if isinstance(member, Model) else [(*place, name)]


def with_member(model, place, value):
    member = with_member(getattr(model, place[0]), place[1:], value) if place[1:] else value
    return replace(model, **{place[0]: member})


def agent_with(settings):
    field = next(name for name, kind in KINDS.items() if kind is type(settings))
    tools = {"tool": Tool(**{field: settings})}
    for nested in settings.nested_tools:
        tools[nested] = Tool.read({"code": {"source": ""}})
    definition = AgentDefinition.read({"agent": "a", "secrets": {"key": {}}})
    return Agent(replace(definition, tools=tools))


def fingerprint(agent, tool="tool"):
    return Fingerprints(agent, {"secret:key": ["essence", "id"]}).of(tool, "production")


def member_at(model, place):
    return member_at(getattr(model, place[0]), place[1:]) if place else model


@each_kind
def test_a_secret_in_any_field_that_is_expanded_is_a_dependency(kind):
    plain, secret = sample(kind, "plain"), sample(kind, SECRET)
    literal = NEVER_EXPANDED.get(kind.name, set())
    places = [place for place in leaves(plain) if literal.isdisjoint({place[0], place[:2]})]

    for place in places:
        value = member_at(secret, place)
        agent = agent_with(with_member(plain, place, value))
        holds_secret = SECRET in dict(strings(value)).values()
        assert agent.secrets_behind("tool") == ["key"] * holds_secret, place


@each_kind
def test_an_edit_to_any_field_drops_results(kind):
    settings = sample(kind, "before")

    for place in leaves(settings):
        value = member_at(settings, place)
        edited = with_member(settings, place, ["after"] if isinstance(value, list) else "after")
        is_cosmetic = any(place[: len(each)] == each for each in COSMETIC.get(kind.name, ()))
        assert (fingerprint(agent_with(edited)) == fingerprint(agent_with(settings))) == is_cosmetic, place


@each_kind
def test_a_kind_is_in_the_field_of_its_name_and_has_a_runner_and_a_console_form(kind):
    from importlib import import_module, resources

    assert kind.name in Tool.__struct_encode_fields__
    assert kind.name == "caller" or callable(import_module(kind.runner).run)
    console = resources.files("toolstash") / "console/screens/tool/implementation.js"
    assert f"{kind.name}: " in console.read_text()


def test_the_fields_that_keep_results_all_exist():
    assert set(Tool.__struct_fields__) >= COSMETIC_FIELDS


PINNED = {
    "agent": "shop",
    "environments": {"production": {"shop": "https://shop.example"}},
    "secrets": {"key": {}},
    "caches": {"jwt": {"description": "Token"}},
    "jwts": {"signed": {"cache": "jwt", "algorithm": "HS256", "key": "key"}},
    "tools": {
        "get": {"http": {"url": "${var:shop}/", "headers": {"Authorization": "${cache:jwt}"}}, "select": "a"},
        "invoke": {"lambda": {"function": "f"}, "parameters": {"type": "object"}, "reads": ["a"]},
        "join": {"code": {"source": "return 1", "tools": ["get", "invoke"]}},
        "ask": {"ai": {"instruction": "Say", "model": {"provider": "bedrock", "id": "m"}}},
    },
}


def test_fingerprints_are_those_that_were_released():
    """A new field with a default must leave these as they are."""
    agent = Agent(AgentDefinition.read(PINNED))

    assert {name: fingerprint(agent, name) for name in agent.producers} == {
        "get": "053245538d050d85",
        "invoke": "88bde49fdc147a94",
        "join": "11e3de8136d90734",
        "ask": "ddeba59478d871b0",
        "jwt:signed": "2d2ddf96915482e9",
    }


def test_spelling_out_a_default_is_no_edit():
    def apply(previous, document):
        agent = Agent(AgentDefinition.read(document))
        return Snapshot(succeed(previous, agent, document, False, iter(map(str, range(99, 0, -1))).__next__))

    get = PINNED["tools"]["get"]
    spelled = get | {"http": get["http"] | {"method": "get", "body": None}, "accepts_caches": []}
    first = apply(None, PINNED)

    assert apply(first, PINNED | {"tools": PINNED["tools"] | {"get": spelled}}).revisions == first.revisions
    assert first.applied["editions"] == apply(first, PINNED).applied["editions"]
