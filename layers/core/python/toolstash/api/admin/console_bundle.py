"""Joins the console's sources into one script and one stylesheet.

Each file that a browser asks for is a Lambda invocation, it asks for them all at once, and a new AWS account
may run only ten. The files are found from `index.html`, by following imports.
"""

import hashlib
import posixpath
import re
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

PAGE, SCRIPT, STYLES = "index.html", "console.js", "console.css"

_STYLESHEET_TAG = re.compile(r'<link rel="stylesheet" href="([^"]+)">\s*')
_SCRIPT_TAG = re.compile(r'<script( type="module")? src="([^"]+)"></script>\s*')
_FILE_REFERENCE = re.compile(r'\b(href|src)="([^"]+)"')

_IMPORT = re.compile(r'^import (?:\{([^}]*)\}|\* as ([\w$]+)|([\w$]+)) from "(\.[^"]+)";', re.MULTILINE)
_DYNAMIC_IMPORT = re.compile(r'\bimport\(\s*"(\.[^"]+)",?\s*\)')
_EXPORT = re.compile(r"^export (default )?(?=(?:async )?(?:function\*?|class|const) ([\w$]+))", re.MULTILINE)
_UNSUPPORTED = re.compile(
    r"^export (?:default|let|var|const|\{|\*) .*"
    r'|^import (?:.* from )?"\..*'
    r"|^.*(?<![\w$.])import(?:\(|\.meta).*",
    re.MULTILINE,
)

# Like a module, each function runs once, when it is first imported.
_LOADER = """const $exports = {};
const $import = (path) => ($exports[path] ??= $modules[path]());
const $importLater = async (path) => $import(path);"""


class BundleError(Exception):
    """A source that would not behave in the bundle as it does as a module."""


@dataclass
class _Module:
    function: str
    exports: set[str]
    # By path, the names that it takes from each module that it imports.
    imports: dict[str, set[str]]
    dynamic_imports: list[str]


def bundle(folder: Path) -> dict[str, str]:
    """All that is served, by name. The page names each other file with its version."""
    page = _read(folder, PAGE)
    files = {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in folder.rglob("*.svg")}
    files[STYLES] = "\n".join(_read(folder, path) for path in _STYLESHEET_TAG.findall(page))
    files[SCRIPT] = _script(folder, _SCRIPT_TAG.findall(page))
    tags = f'<link rel="stylesheet" href="{STYLES}">\n    <script src="{SCRIPT}"></script>\n  </head>'
    page = _SCRIPT_TAG.sub("", _STYLESHEET_TAG.sub("", page)).replace("</head>", tags)

    def versioned(reference: re.Match[str]) -> str:
        attribute, name = reference.groups()
        return f'{attribute}="{name}?v={version_of(files[name])}"' if name in files else reference[0]

    return files | {PAGE: _FILE_REFERENCE.sub(versioned, page)}


def version_of(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:20]


def _script(folder: Path, tags: list[tuple[str, str]]) -> str:
    """Plain scripts run at once, and modules when the page has been parsed, as their tags would have it."""
    entries = [path for is_module, path in tags if is_module]
    lines = [
        '"use strict";',
        *(_read(folder, path) for is_module, path in tags if not is_module),
        "const $modules = {",
        *(f'"{path}": {module.function},' for path, module in _reachable(folder, entries).items()),
        "};",
        _LOADER,
        *(f'addEventListener("DOMContentLoaded", () => $import("{path}"));' for path in entries),
    ]
    return "\n".join(lines)


def _reachable(folder: Path, entries: list[str]) -> dict[str, _Module]:
    modules: dict[str, _Module] = {}
    waiting = list(entries)
    while waiting:
        if (path := waiting.pop()) not in modules:
            modules[path] = _as_function(path, _read(folder, path))
            waiting += [*modules[path].imports, *modules[path].dynamic_imports]
    for path, module in modules.items():
        for other, names in module.imports.items():
            if missing := names - modules[other].exports:
                raise BundleError(f"{path} imports {min(missing)}, which {other} doesn't export.")
    # Raises CycleError, which names the modules.
    TopologicalSorter({path: module.imports for path, module in modules.items()}).prepare()
    return modules


def _as_function(path: str, source: str) -> _Module:
    """A function that runs the module and returns its exports."""
    imports: dict[str, set[str]] = {}
    dynamic_imports: list[str] = []

    def resolve(relative: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(path), relative))

    def rewrite_import(statement: re.Match[str]) -> str:
        named, namespace, default, relative = statement.groups()
        bindings = f"default as {default}" if default else named or ""
        other = resolve(relative)
        imports.setdefault(other, set()).update(
            each.split()[0] for each in bindings.split(",") if each.strip()
        )
        target = namespace or f"{{{bindings.replace(' as ', ': ')}}}"
        return f'const {target} = $import("{other}");'

    def rewrite_dynamic_import(call: re.Match[str]) -> str:
        dynamic_imports.append(resolve(call[1]))
        return f'$importLater("{dynamic_imports[-1]}")'

    exports = {"default" if is_default else name: name for is_default, name in _EXPORT.findall(source)}
    body = _DYNAMIC_IMPORT.sub(rewrite_dynamic_import, _IMPORT.sub(rewrite_import, _EXPORT.sub("", source)))
    if line := _UNSUPPORTED.search(body):
        raise BundleError(f"{path} has a form of import or export that can't be bundled: {line[0].strip()}")
    returned = ", ".join(f"{exported}: {name}" for exported, name in exports.items())
    return _Module(f"() => {{\n{body}\nreturn {{ {returned} }};\n}}", set(exports), imports, dynamic_imports)


def _read(folder: Path, path: str) -> str:
    return (folder / path).read_text("utf-8")
