"""With `start_url`, what a failed call shows can't be finished for its person by anyone else."""

import pytest

from tests.support.oauth_provider import CLIENT_SECRET, Browser, Provider, query_of

PAGES = {"start_url": "https://app.example/connect", "return_url": "https://app.example/connected"}


@pytest.fixture
def browser(stack, upstream):
    provider = Provider(upstream)
    service = {"url": f"{provider.url}/api", "oauth": provider.settings(**PAGES)}
    tools = {"me": {"http": {"upstream": "service"}}}
    stack.apply(secrets={"app": {}}, upstreams={"service": service}, tools=tools)
    stack.set_secret("app", CLIENT_SECRET)
    return Browser(stack, provider)


def code_from_the_apps_pages(browser, logged_in):
    return query_of(browser.finish(browser.link(person=logged_in), logged_in).headers["location"])["code"]


def test_a_failed_call_leads_to_the_app_and_makes_no_link(stack, browser):
    with stack.counting() as requests:
        error = stack.call("me", person="ann")["error"]
    assert error["connect_url"] == "https://app.example/connect?upstream=service"
    assert not any(request.touches("consent#") for request in requests)


def test_the_code_of_someone_else_who_opens_it_connects_nothing(stack, browser):
    bobs, anns = (code_from_the_apps_pages(browser, person) for person in ("bob", "ann"))
    assert browser.confirm(bobs, person="ann").status == 422
    assert browser.confirm(anns, person="ann").status == 200
    assert stack.call("me", person="ann")["result"] == {"user": "ann"}
