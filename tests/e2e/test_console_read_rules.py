"""A tool that does both, in the console."""

from playwright.sync_api import expect

pytest_plugins = ["tests.support.browser"]

QUERY = {
    "parameters": {"type": "object", "properties": {"sql": {"type": "string"}}},
    "code": {"source": "return Math.random();"},
    "reuse": {},
    "approval": True,
    "tests": [{"name": "counts", "arguments": {"sql": "SELECT 1"}}],
}


def test_a_rule_is_set_in_the_tools_form(console):
    console.apply(tools={"query": QUERY})
    console.open("tools/query")
    console.section("Records").click()
    console.box("Effect").select_option("sql")
    console.box("Parameter with the SQL").fill("sql")
    console.box("Dialect").select_option("sqlite")
    console.save()
    assert console.stored("/tools/query")["read_only"] == {"sql": "sql", "dialect": "sqlite"}
    console.press("Run tests")
    expect(console.region("Try It")).to_contain_text("counts")
    expect(console.region("Try It")).not_to_contain_text("can't")

    console.open("tools")
    expect(console.front).to_contain_text("Read or write")
    expect(console.front).not_to_contain_text("Never")
