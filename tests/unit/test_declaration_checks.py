"""Records that don't meet, expressions that can't mean what they say, and names that vendors refuse."""

import pytest

from tests.support.manual import DOCS, blocks
from toolstash.definitions.checks import check, warnings
from toolstash.definitions.files import read_agent_file
from toolstash.definitions.findings import Invalid

PARAMETERS = {"type": "object", "properties": {"id": {}, "number": {}}}
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def agent(**tools):
    return {
        "agent": "shop",
        "environments": {"production": {"shop": "https://shop.example/v1"}},
        "tools": tools,
    }


def read(path, reads, method="GET"):
    http = {"method": method, "url": "${var:shop}" + path}
    return {"parameters": PARAMETERS, "http": http, "reuse": {}, "reads": reads}


def write(path, writes):
    return {
        "parameters": PARAMETERS,
        "http": {"method": "POST", "url": "${var:shop}" + path},
        "writes": writes,
    }


def warned(**tools):
    return [str(warning) for warning in warnings(check(agent(**tools)))]


def refused(document):
    with pytest.raises(Invalid) as raised:
        check(document)
    [finding] = raised.value.findings
    return str(finding)


def test_records_that_nearly_match_are_named_to_each_other():
    assert warned(get=read("/a", ["order:{id}"]), put=write("/b", ["orders:{number}"])) == [
        'tools.get.reads[0]: "order:{id}" is read, but no tool writes it; did you mean "orders:{number}"?',
        'tools.put.writes[0]: "orders:{number}" is written, but no tool reads it; did you mean "order:{id}"?',
    ]


@pytest.mark.parametrize(
    ("one", "other", "meet"),
    [
        ("order:{id}", "Order:{number}", True),
        ("order:{id}", "order:42", True),
        ("repo:{id}", "repo:{id}/{number}", True),
        ("{id}", "order:{id}", True),
        ("order:${scope:person}", "order:{id}", True),
        ("order:{id}", "order:{id}:items", False),
        ("order:{id}", "order", False),
        ("order-{id}", "order_{id}", False),
        ("{id}/items", "{id}/notes", False),
    ],
)
def test_two_templates_meet_if_some_arguments_make_them_equal(one, other, meet):
    for reads, writes in ((one, other), (other, one)):
        assert len(warned(get=read("/a", [reads]), put=write("/b", [writes]))) == (0 if meet else 2)


@pytest.mark.parametrize(
    ("read_at", "write_at", "is_near"),
    [
        ("/orders/{id}", "/orders/{number}", True),
        ("/orders{?id}", "/orders/{id}/cancel", True),
        ("/orders/{id}/items?all=1", "/orders{/id}", True),
        ("/orders.json", "/orders/{id}.json", True),
        ("/orders", "/orders-archive", False),
        ("/orders/{id}/items", "/orders/{id}/notes", False),
    ],
)
def test_a_write_near_a_read_must_share_a_record_with_it(read_at, write_at, is_near):
    said = warned(get=read(read_at, []), put=write(write_at, []))
    assert [each.startswith("tools.put.writes: shares no record with get,") for each in said] == [
        True
    ] * is_near
    assert warned(get=read(read_at, ["orders"]), put=write(write_at, ["orders"])) == []
    assert warned(get=read(read_at, None), put=write(write_at, [])) == []


def test_an_edit_of_an_item_whose_list_is_not_declared_is_warned_of():
    [warning] = warned(
        get=read("/orders/{id}", ["order:{id}"]),
        list=read("/orders", ["orders"]),
        add=write("/checkout", ["orders"]),
        edit=write("/orders/{id}", ["order:{id}"]),
    )
    assert warning.startswith("tools.edit.writes: shares no record with list,")


@pytest.mark.parametrize(
    ("method", "listed", "missed"),
    [
        ("POST", ["orders"], ["count"]),
        ("POST", None, ["count"]),
        ("POST", [], ["get", "count", "list"]),
        ("DELETE", ["orders"], ["get", "count"]),
    ],
)
def test_adding_to_a_list_need_not_reach_the_items_that_are_in_it(method, listed, missed):
    add = write("/orders", ["orders"])
    add["http"]["method"] = method
    reads = {
        "get": read("/orders/{id}", []),
        "count": read("/orders/count", []),
        "list": read("/orders", listed),
    }
    [warning] = [each for each in warned(**reads, add=add) if "shares no record" in each]
    assert [name for name in reads if name in warning.partition(", whose")[0]] == missed


def test_one_endpoint_for_everything_says_nothing_of_records():
    assert warned(get=read("/graphql", [], "POST"), put=write("/graphql", [])) == []


def test_a_webhook_counts_as_writing_its_records():
    def said(record):
        hook = {"signature": "github", "secret": "key", "records": [record]}
        document = agent(get=read("/a", ["issues:{id}"])) | {
            "secrets": {"key": {}},
            "webhooks": {"git": hook},
        }
        return [each.place[0] for each in warnings(check(document))]

    assert (said("issues:{/repository/id}"), said("issue:{/repository/id}")) == ([], ["tools", "webhooks"])


def test_a_wildcard_is_refused():
    assert refused(agent(put=write("/a", ["comments:*"]))).startswith("tools.put.writes[0]: can't hold *")


@pytest.mark.parametrize(
    ("expression", "spelling"),
    [
        ('status == "paid"', "write 'paid'"),
        ('"in progress" != status', "write 'in progress'"),
        ('note == ""', "write ''"),
        ('items[?"the state" == "it\'s"].id', "write 'it\\'s'"),
        ('date >= "2027-01-01"', "write '2027-01-01'"),
        ('contains(tags, "new")', "write 'new'"),
        ('join(", ", tags)', "write ', '"),
        ('contains(["paid", "sent"], status)', "write 'paid'"),
        ('name || "unknown"', "write 'unknown'"),
        ("ok == true", "write `true`"),
        ("!(x != null)", "write `null`"),
        ("items[?done == False]", "write `false`"),
        ("{id: id, ok: true}", "write `true`"),
    ],
)
def test_a_value_that_would_be_read_as_a_field_is_refused_with_its_spelling(expression, spelling):
    tests = [{"name": "one", "expect": expression}]
    for setting in ({"select": expression}, {"fails_when": expression}, {"tests": tests}):
        assert spelling in refused(agent(get=read("/a", None) | setting))


@pytest.mark.parametrize(
    "expression",
    [
        "status == 'paid' && ok == `true` && x != `null`",
        "\"content-type\" == 'text/html'",
        'sent == headers."x-count"',
        'sent == @."x-count"',
        '"x-count" > length(items)',
        "paid == total",
        'etag || "x-etag"',
        "votes.true == votes.false",
        "items[*].null",
        '{true: "a b"}',
        "contains(\"x-tags\", 'new')",
        "note == 'ok == true'",
    ],
)
def test_a_field_that_is_meant_as_one_passes(expression):
    assert warned(get=read("/a", None) | {"select": expression}) == []


def test_an_environment_may_share_what_writes_change_unless_accounts_are_separate():
    document = agent(get=read("/a", None) | {"reuse": {"share": "environment"}})
    assert check(document).share("get") == "environment"
    assert "needs `reads: []`" in refused(document | {"accounts": "separate"})


@pytest.mark.parametrize("name", ["ids[]", "$top", "größe", "x" * 65])
def test_a_parameter_name_that_vendors_refuse_is_warned_of_where_a_model_sees_it(name):
    tool = read("/a", None) | {"parameters": {"type": "object", "properties": {name: {}, "a.b-c_1": {}}}}
    ai = {"instruction": "Help.", "model": {"provider": "bedrock", "id": "model-1"}, "tools": ["get"]}
    [warning] = warned(get=tool)
    assert warning.startswith(f"tools.get.parameters.properties.{name}: ")
    assert warned(get=tool | {"internal": True}) == []
    assert warned(get=tool | {"internal": True}, ask={"ai": ai}) == [warning]


@pytest.mark.parametrize(
    "page", [each for each in PAGES if "```yaml" in each.read_text()], ids=lambda p: p.name
)
def test_the_manuals_agents_have_no_warnings(page, tmp_path):
    for text in blocks(page.read_text(), "yaml"):
        # One example is there to show a mistake, and `include` needs a generated file.
        if "\nagent:" in f"\n{text}" and "resue" not in text and "include:" not in text:
            (file := tmp_path / "agent.yaml").write_text(text)
            assert [str(each) for each in warnings(check(read_agent_file(file).document))] == []


@pytest.mark.parametrize("sample", ["cli/starter.yaml", "local/sample/agent.yaml"])
def test_the_samples_have_no_warnings(sample):
    file = DOCS.parent / "layers/core/python/toolstash" / sample
    assert [str(each) for each in warnings(check(read_agent_file(file).document))] == []
