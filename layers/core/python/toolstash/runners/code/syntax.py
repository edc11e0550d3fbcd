"""Checks a `code` tool's source without running it."""

import re

# After a method's closing brace only `,` or `}` can come, and after a declaration's neither can.
# So a source that compiles in both can't have closed its function early.
_WRAPPERS = ("async function f(args, tools) {%s\n}", "({async f(args, tools) {%s\n}})")
_COMPILED = "compiled"
_COMPILER_BYTES = 64 * 1024 * 1024


def syntax_error(source: str) -> str | None:
    """What is wrong with the source, and on which line; None if it compiles."""
    if unusable := re.search("[\0\ud800-\udfff]", source):
        line = source.count("\n", 0, unusable.start()) + 1
        return f"SyntaxError: write the character {unusable[0]!a} as an escape (line {line})"
    for wrapper in _WRAPPERS:
        if report := _compile(wrapper % source):
            return _with_line(report, last_line=source.rstrip().count("\n") + 1)
    return None


def _compile(script: str) -> str | None:
    import _quickjs

    context = _quickjs.Context()
    context.set_memory_limit(_COMPILER_BYTES)
    try:
        # A script is compiled whole before it starts, and this one ends at its first statement.
        context.eval(f'throw "{_COMPILED}";{script}')
    except _quickjs.JSException as error:
        return None if str(error).startswith(_COMPILED) else str(error)
    except UnicodeDecodeError:  # The engine quoted part of a character.
        return "SyntaxError: unexpected character"
    return None


def _with_line(report: str, last_line: int) -> str:
    message = report.partition("\n")[0]
    place = re.search(r"<input>:(\d+)", report)
    return f"{message} (line {min(int(place[1]), last_line)})" if place else message
