"""The console's files as they are served: joined, versioned, and the same in effect as their sources."""

import re
from graphlib import CycleError
from pathlib import Path
from typing import get_args

import pytest
import quickjs

import toolstash
from toolstash.api.admin.console_bundle import SCRIPT, BundleError, bundle
from toolstash.protocol.replies import CacheStatus, Check, NotStored, Reason, Status
from toolstash.services.auth.principal import Ability

PAGE = '<head><script type="module" src="shell/main.js"></script></head>'


def bundled(folder, **sources):
    (folder / "shell").mkdir(exist_ok=True)
    (folder / "index.html").write_text(PAGE)
    for name, source in sources.items():
        (folder / ("shell/main.js" if name == "main" else f"{name}.js")).write_text(source)
    return bundle(folder)


def test_the_page_is_always_checked_and_what_it_names_is_kept_for_good(stack):
    page = stack.request("GET", "/console/", key="")
    named = re.findall(r'(?:href|src)="([^"]+)"', page.text)
    files = [stack.request("GET", f"/console/{name}", key="") for name in named]

    assert (page.headers["cache-control"], len(files)) == ("no-cache", 3)
    assert all(file.status == 200 and "immutable" in file.headers["cache-control"] for file in files)
    assert stack.request("GET", "/console/", headers={"If-None-Match": page.headers["etag"]}).status == 304


def test_the_consoles_own_sources_join_into_a_script_that_parses():
    script = bundle(Path(toolstash.__file__).with_name("console"))[SCRIPT]

    assert quickjs.Context().eval(f"typeof function () {{\n{script}\n}}") == "function"


def test_a_file_is_not_kept_under_another_version(stack):
    assert stack.request("GET", "/console/console.js?v=other").headers["cache-control"] == "no-cache"


def test_an_edit_to_any_module_changes_the_page(tmp_path):
    main = 'import { a } from "../a.js";'
    pages = {bundled(tmp_path, main=main, a=f"export const a = {n};")["index.html"] for n in (1, 2)}

    assert len(pages) == 2


def test_modules_keep_their_own_scope_and_run_once_when_first_imported(tmp_path):
    main = """import {
  next as first,
  Box,
} from "../count.js";
import * as all from "../count.js";
import next from "../default.js";
const count = "main's own";
const example = `
import toolstash
export TOOLSTASH_KEY=1`;
seen.push(first(), all.next(), next(), new Box().count, count, example);
import("../later.js").then((later) => seen.push(later.default()));
"""
    script = bundled(
        tmp_path,
        main=main,
        count="let count = 0;\nexport const next = () => ++count;\nexport class Box { count = count; }",
        default='import { next } from "./count.js";\nexport default function ten() { return 10 * next(); }',
        later='seen.push("loaded");\nexport default function later() { return "later"; }',
    )[SCRIPT]
    engine = quickjs.Context()
    engine.eval("var seen = [], addEventListener = (name, run) => run();")
    engine.eval(script)
    while engine.execute_pending_job():
        pass

    example = "\nimport toolstash\nexport TOOLSTASH_KEY=1"
    assert engine.eval("seen.join('|')") == f"1|2|30|3|main's own|{example}|loaded|later"


@pytest.mark.parametrize(
    ("main", "error", "complaint"),
    [
        ("export let changing = 1;", BundleError, "shell/main.js .* export let"),
        ('export { a } from "../a.js";', BundleError, "shell/main.js .* export {"),
        ("import(`../${name}.js`);", BundleError, "shell/main.js .* import"),
        ('import { b } from "../a.js";', BundleError, "imports b, which a.js doesn't export"),
        ('import("../absent.js");', FileNotFoundError, "absent.js"),
        ('import { me } from "./main.js";\nexport const me = 1;', CycleError, "shell/main.js"),
    ],
)
def test_what_would_behave_differently_is_refused_by_name(tmp_path, main, error, complaint):
    with pytest.raises(error, match=complaint):
        bundled(tmp_path, main=main, a="export const a = 1;")


@pytest.mark.parametrize(
    ("module", "codes"),
    [
        ("ui/call.js", [Status, CacheStatus, Check]),
        ("core/reasons.js", [Reason, NotStored]),
        ("screens/keys.js", [Ability]),
    ],
)
def test_the_console_has_words_for_each_of_the_gateways_codes(module, codes):
    source = (Path(toolstash.__file__).parent / "console" / module).read_text()
    worded = set(re.findall(r"^  (\w+): ", source, re.MULTILINE))
    assert {code for each in codes for code in get_args(each)} - worded == set()
