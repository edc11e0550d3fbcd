"""Two decorated functions that could answer differently share no result, and each gets its own arguments."""

import json
import logging
import sqlite3
import sys
import threading
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from typing import NamedTuple
from uuid import uuid4

import pydantic
import pytest

from tests.support.local import eventually
from toolstash.client import Client
from toolstash.importers.python import tool_of
from toolstash.testing import local_gateway

TOOLS = {
    "get": {"caller": {}, "reuse": {"ttl": 300}},
    "inner": {"caller": {}, "reuse": {"ttl": 300}},
    "put": {"caller": {}, "writes": ["other"]},
    "brief": {"caller": {}, "reuse": {"ttl": 1, "stale_if_error": 300}, "reads": ["brief"]},
}
RUNS = []


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as gateway:
        yield gateway


@pytest.fixture
def shop(gateway):
    RUNS.clear()
    gateway.apply({"agent": f"a{uuid4().hex}", "tools": TOOLS})
    return gateway.client()


def history(gateway, shop, **params):
    return gateway.admin.request("GET", f"/agents/{shop.agent}/calls", params=params).json()["items"]


def ran(result):
    RUNS.append(result)
    return result


def chat(name, **arguments):
    return {"id": "t1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def test_a_client_runs_only_its_own_functions_and_those_of_the_client_it_was_bound_from(shop):
    def client_for(user):
        client = shop.bind(person=user)
        client.function(name="put")(lambda: user)
        return client

    first, second = client_for("user-1"), client_for("user-2")
    shop.function(name="get")(lambda: "shared")

    turn = [("put", {}), ("get", {})]
    assert [call.result for call in first.call_many(turn)] == ["user-1", "shared"]
    assert second.bind(conversation="chat").call("put").result == "user-2"
    assert "doesn't have it" in shop.call_many(turn)[0].error.message


def test_a_factorys_functions_on_one_client_serve_nobody_else_by_name(shop):
    def decorate_for(user):
        return shop.function(name="put")(lambda: user)

    first, _ = decorate_for("user-1"), decorate_for("user-2")

    with pytest.raises(TypeError, match="bind"):
        shop.bind(person="user-1").call("put")
    assert first() == "user-1"
    with shop.acting_for(person="user-3"):
        decorate_for("user-3")
        assert shop.call("put").result == "user-3"


class Plain:
    def __init__(self, user):
        self.user = user

    def get(self):
        return ran(self.user)


class Slotted:
    __slots__ = ("__user",)

    def __init__(self, user):
        self.__user = user

    def get(self):
        return ran(self.__user)


class Private(pydantic.BaseModel):
    _user: str = pydantic.PrivateAttr()
    tags: list[str] = []

    def get(self):
        return ran(self._user)


@dataclass
class Listed:
    users: list = field(default_factory=list)

    def get(self):
        return ran(self.users[0])


class Pair(NamedTuple):
    user: str


class Masked(str):
    def __repr__(self):
        return "***"


def private(user):
    made = Private()
    made._user = user
    return made.get


def class_attribute(user):
    class Tools(Plain):
        def __init__(self):
            pass

    Tools.user = user
    return Tools().get


def helpers_default(user):
    def helper(who=user):
        return ran(who)

    return lambda: helper()


def keyword_default(user):
    def helper(*, who=user):
        return ran(who)

    return lambda: helper()


def constructors_closure(user):
    held = {"user": user}

    class Session:
        def __init__(self):
            self.user = held["user"]

    return lambda: ran(Session().user)


def attribute_of(make_holder):
    def make(user):
        holder = make_holder()
        holder.user = user
        return lambda: ran(holder.user)

    return make


def cycle(user):
    ring = {"user": user}
    ring["ring"] = [ring]
    return lambda: ran(ring["ring"][0]["user"])


def holding(wrap, unwrap):
    def make(user):
        held = wrap(user)
        return lambda: ran(unwrap(held))

    return make


WAYS_TO_HOLD = {
    "plain class": lambda user: Plain(user).get,
    "slots": lambda user: Slotted(user).get,
    "private attribute": private,
    "dataclass": lambda user: Listed([user]).get,
    "class attribute": class_attribute,
    "helper's default": helpers_default,
    "keyword default": keyword_default,
    "constructor's closure": constructors_closure,
    "function's attribute": attribute_of(lambda: lambda: None),
    "module": attribute_of(lambda: ModuleType("settings")),
    "cycle": cycle,
    "partial": holding(lambda user: partial(str, object=user), lambda held: held()),
    "builtin method": holding(lambda user: {"user": user}.get, lambda held: held("user")),
    "cached helper": holding(lambda user: cache(lambda: user), lambda held: held()),
    "timedelta": holding(lambda user: timedelta(days=int(user)), lambda held: str(held.days)),
    "nested": holding(lambda user: [{"a": deque([({user},)])}], lambda held: min(held[0]["a"][0][0])),
    "key": holding(lambda user: defaultdict(int, {user: 1}), min),
    "namespace": holding(lambda user: SimpleNamespace(user=Pair(user)), lambda held: held.user.user),
    "masked text": holding(Masked, lambda held: held[:]),
    "secret": holding(pydantic.SecretStr, lambda held: held.get_secret_value()),
}


@pytest.mark.parametrize("make", WAYS_TO_HOLD.values(), ids=WAYS_TO_HOLD)
def test_what_a_function_holds_counts_by_its_value(shop, make):
    results = [shop.function(name="get")(make(user))() for user in ("19", "21", "19")]

    assert results == ["19", "21", "19"]
    assert RUNS == ["19", "21"]


def test_what_is_changed_between_calls_counts(shop):
    tools, settings = Plain("ann"), {"rates": [19]}
    get, inner = shop.function(tools.get), shop.function(name="inner")(lambda: ran(settings["rates"][0]))

    before = [get(), inner(), get(), inner()]
    tools.user, settings["rates"][0] = "bob", 21

    assert [*before, get(), inner()] == ["ann", 19, "ann", 19, "bob", 21]
    assert RUNS == ["ann", 19, "bob", 21]


@pytest.mark.parametrize(
    "source",
    [
        "def helper(vat={}): return vat\ndef get(): return helper()",
        "VAT = {}\ndef get(): return VAT",
        "NONE = object()\ndef helper(a=NONE, *, b={}): return b\ndef get(): return helper()",
        "import time\nreal = time.time()\ndef get(): return int({}).real",
        "class Tax:\n  vat = {}\ndef get(): return Tax().vat",
        "import pydantic\nclass Tax(pydantic.BaseModel):\n  vat: int = {}\ndef get(): return Tax().vat",
        "import pydantic\nclass Tax(pydantic.BaseModel):\n  _vat: int = {}\ndef get(): return Tax()._vat",
        "import pydantic as p\nclass Tax(p.BaseModel):\n  vat: int = p.Field(default_factory=lambda: {})\n"
        "def get(): return Tax().vat",
        "import msgspec\nclass Tax(msgspec.Struct):\n  vat: int = {}\ndef get(): return Tax().vat",
        "import typing\nclass Tax(typing.NamedTuple):\n  vat: int = {}\ndef get(): return Tax().vat",
        "class Tax:\n  def __init__(self, vat=[{}]): self.vat = vat\ndef get(): return Tax().vat[0]",
        "class Tax:\n  def __new__(cls): return {}\ndef get(): return Tax()",
        "def helper(): return helper.vat\nhelper.vat = {}\ndef get(): return helper()",
        "HANDLERS = {{'a': lambda: {}}}\ndef get(): return HANDLERS['a']()",
    ],
)
def test_a_new_version_of_a_module_misses(shop, source):
    def call_with(vat):
        module = {"__name__": "tax"}
        exec(source.format(vat), module)
        shop.function(module["get"])
        call = shop.call("get")
        return call.result, call.hit

    assert [call_with(19), call_with(21), call_with(19)] == [(19, False), (21, False), (19, True)]


@pytest.mark.parametrize("body", ["from rates import VAT; return VAT", "import rates; return rates.VAT"])
def test_a_new_version_of_what_a_function_imports_as_it_runs_misses(shop, tmp_path, monkeypatch, body):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def calls_after_a_start_with(vat):
        (tmp_path / "rates.py").write_text(f"VAT = {vat}")
        # Stands for a process of its own.
        monkeypatch.setattr("toolstash.client.captures._THIS_PROCESS", uuid4().hex)
        module = {"__name__": "tax"}
        exec(f"def get(): {body}", module)
        shop.function(module["get"])
        calls = [shop.call("get"), shop.call("get")]
        del sys.modules["rates"]
        return [(call.result, call.hit) for call in calls]

    assert calls_after_a_start_with(19) == [(19, False), (19, False)]
    assert calls_after_a_start_with(21) == [(21, False), (21, False)]
    assert calls_after_a_start_with(19) == [(19, False), (19, True)]


class Query:
    def of(self, user):
        self.user = user
        return self


class Querying(Plain):
    def get(self):
        return ran(Query().of(self.user).user)


class Tidying(Plain):
    def get(self):
        self.user = self.user.strip()
        return ran(self.user)


@pytest.mark.parametrize("identity", [None, "mail"])
@pytest.mark.parametrize(("kind", "users"), [(Querying, [1, 2, 1]), (Tidying, ["ann", "bob", "ann"])])
def test_an_objects_user_counts_though_its_code_sets_an_attribute_of_that_name(shop, kind, users, identity):
    tools = kind(None)
    get = shop.function(tools.get, identity=identity)

    for user in users:
        tools.user = user
        assert get() == user
    assert users[:2] == RUNS


def test_what_a_function_changes_itself_costs_no_hits_and_is_shared_with_no_other(shop):
    class Counting:
        def __init__(self):
            self.count, self.memo, self.user = 0, {}, "ann"

        def log_in(self, user):
            self.user = user

        def get(self):
            self.count += 1
            self._note(self.count)
            return [self.user, self.count]

        def _note(self, count):
            self.memo[count] = count

    def counter():
        count = 0

        def get():
            nonlocal count
            count += 1
            return count

        return get

    one, other = Counting(), Counting()
    other.count = 10
    first, second, third = map(shop.function, (one.get, other.get, counter()))

    assert [first(), first(), second(), third(), third()] == [["ann", 1], ["ann", 1], ["ann", 11], 1, 1]
    one.log_in("bob")
    assert first() == ["bob", 2]


@pytest.mark.parametrize("connect", [lambda: sqlite3.connect(":memory:"), threading.Event, object])
def test_what_has_no_value_keeps_results_to_itself_unless_an_identity_stands_for_it(shop, connect):
    def made(connection, user="ann", **options):
        return shop.function(name="get", **options)(lambda: ran([user, len(RUNS), bool(connection)])[:2])

    shared = connect()
    assert [made(shared)(), made(shared)()] == [["ann", 0]] * 2
    # Each of these may get the address of the one before.
    assert [made(connect())()[1] for _ in range(4)] == [1, 2, 3, 4]
    assert [made(connect(), identity=name)()[1] for name in ("eu", "us", "eu")] == [5, 6, 5]
    assert made(connect(), "bob", identity="eu")() == ["bob", 7]


class Changes(pydantic.BaseModel):
    city: str | None = None
    phone: str | None = None
    vip: bool = False


@pytest.mark.parametrize("name", ["get", "put"])
def test_a_field_that_is_unset_stays_unset_and_differs_from_its_default(shop, name):
    @shop.function(name=name)
    def update(changes: list[Changes]):
        return changes[0].model_dump(exclude_unset=True)

    for fields in ({"city": "Bergen"}, {"city": "Bergen", "phone": None}, {"city": "Bergen", "vip": False}):
        assert update([Changes(**fields)]) == fields
        assert shop.call(name, {"changes": [fields]}).result == fields


class Batch(pydantic.RootModel[list[Changes]]):
    def __iter__(self):
        return iter(self.root)


@pytest.mark.parametrize("first", ["direct", "by a model"])
def test_a_returned_models_unset_fields_stay_unset_and_a_model_sees_them_all(shop, first):
    fields = [{"city": "Bergen"}, {"phone": None, "vip": False}, {}]
    talk = shop.bind(conversation="chat")

    @shop.function
    def get() -> dict[str, Batch]:
        return ran({"all": Batch([Changes(**each) for each in fields])})

    if first == "by a model":
        talk.call("get")
    assert [get()["all"].model_dump(exclude_unset=True) for _ in range(2)] == [fields] * 2
    told = talk.run_tool_call(chat("get"))["content"]
    assert json.loads(told.partition("\n\n")[0]) == {"all": [Changes(**each).model_dump() for each in fields]}
    assert "Bergen" in talk.context().text
    assert "unset" not in told + talk.context().text
    assert len(RUNS) == 1


def test_an_argument_may_be_a_model_that_iterates_in_its_own_way(shop):
    @shop.function
    def get(batch: Batch):
        return [each.city for each in batch]

    assert get(Batch([Changes(city="Bergen")])) == ["Bergen"]


def test_a_direct_call_gets_its_callers_own_objects(shop):
    class Note(pydantic.BaseModel):
        id: str = pydantic.Field(default_factory=lambda: uuid4().hex)

    @shop.function
    def put(note: Note, rows: list):
        rows.append(note)

    @shop.function
    def get(value):
        return repr(value)

    note, rows = Note(), []
    put(note, rows)

    assert rows[0] is note
    assert [get(each) for each in ([1], (1,), [1])] == ["[1]", "(1,)", "[1]"]


def test_a_stale_result_is_logged(shop, caplog):
    @shop.function
    def brief():
        if len(ran(RUNS)) > 1:
            raise TimeoutError
        return "old"

    eventually(lambda: brief() == "old" and len(RUNS) > 1)

    [logged] = [each for each in caplog.records if each.name == "toolstash"]
    assert (logged.levelno, "brief failed, so a stale result" in logged.message) == (logging.WARNING, True)


def test_a_run_that_called_a_write_and_then_timed_out_is_not_answered_stale(gateway, shop):
    put = shop.function(name="put")(lambda: None)

    @shop.function
    def brief():
        if len(ran(RUNS)) > 1:
            put()
            raise TimeoutError
        return "old"

    with pytest.raises(TimeoutError):
        eventually(lambda: brief() == "old" and len(RUNS) > 1)

    assert len(history(gateway, shop, tool="put")) == 1


@pytest.mark.parametrize("way", ["function", "client"])
def test_a_call_from_a_plain_thread_pool_is_noticed(gateway, shop, way):
    inner = shop.function(name="inner")(lambda id: id)
    ask = inner if way == "function" else lambda id: shop.call("inner", {"id": id}).result

    @shop.function
    def get():
        with ThreadPoolExecutor() as pool:
            return list(pool.map(ask, "AB"))

    assert get() == ["A", "B"]
    assert history(gateway, shop, tool="get")[0]["cache"]["not_stored"] == "called_tools"


def test_another_threads_call_is_nothing_to_a_function_that_holds_no_tool(shop):
    both = threading.Barrier(2, timeout=20)
    shop.function(name="get")(lambda: both.wait() + both.wait() >= 0)
    inner = shop.function(name="inner")(lambda: 1)

    with ThreadPoolExecutor() as pool:
        outer = pool.submit(shop.call, "get")
        both.wait()
        inner()
        both.wait()

    assert outer.result().cache.stored


def test_a_second_client_acts_for_the_person_of_the_function_that_uses_it(gateway, shop):
    connect = partial(Client, gateway.url, gateway.admin_key, agent=shop.agent)
    with connect() as first, connect() as second, connect(account="other") as elsewhere:
        inners = [client.function(name="inner")(lambda: 1) for client in (second, elsewhere)]
        get = first.function(name="get")(lambda: [inner() for inner in inners])
        with first.acting_for(account="acme", person="user-1"):
            get()

    scopes = [call["scope"] for call in history(gateway, shop, tool="inner")]
    assert {(each["account"], each["person"]) for each in scopes} == {
        ("acme", "user-1"),
        ("other", "default"),
    }


def test_an_imported_schema_sets_no_field_and_keeps_floats_and_the_order_of_keys(gateway):
    def update(changes: Changes, extra: dict, fallback: Changes = Changes(city="Oslo")):  # noqa: B008
        return [each.model_dump(exclude_unset=True) for each in (changes, fallback)] + [repr(extra)]

    imported = tool_of("update", update, claims_read_only=True)
    gateway.apply({"agent": "crm", "tools": {"update": imported.tool | {"reuse": {}}}})
    crm = gateway.client()
    direct = crm.function(update)

    for extra in ({"z": 2.0, "a": 1}, {"z": 2, "a": 1}, {"a": 1, "z": 2}):
        expected = [{"city": "Bergen"}, {"city": "Oslo"}, repr(extra)]
        [told] = crm.run_tool_calls([chat("update", changes={"city": "Bergen"}, extra=extra)])
        assert json.loads(told["content"]) == direct(Changes(city="Bergen"), extra) == expected
