"""Whether each template names things that exist, and that may be used where it stands."""

import re
from collections.abc import Iterator

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import Place
from toolstash.definitions.checks.languages import check_pointer
from toolstash.definitions.checks.names import hint, place_of, undeclared
from toolstash.definitions.findings import Finding
from toolstash.definitions.kinds.kind import TemplateRules
from toolstash.definitions.scope import LEVELS
from toolstash.definitions.templates import Argument, Expression, Part, Reference
from toolstash.definitions.wording import closest, listed, preview, shorten

_KINDS = ("var", "secret", "cache", "scope", "call")
_UNCLOSED = re.compile(rf"\$\{{({'|'.join(_KINDS)}):")
_LIKE_AN_ARGUMENT = re.compile(r"\{\s*([A-Za-z_][\w.:-]*)\s*\}")
_EXPRESSION = re.compile(r"[+#./;?&]?(?:[\w.%-]+(?:\*|:[1-9]\d{0,3})?(?:,(?!$)|$))+")


def check_references(agent: Agent) -> Iterator[Finding]:
    for producer in agent.producers:
        for inside, parts in agent.parsed_templates(producer):
            place = (*place_of(producer), *inside)
            for part in parts:
                yield from (Finding(place, fault) for fault in _faults(agent, producer, inside, part))
                if isinstance(part, Reference) and part.kind == "cache":
                    yield from check_pointer(part.pointer, place)


def _faults(agent: Agent, producer: str, inside: Place, part: Part) -> Iterator[str]:
    rules = agent.template_rules(producer, inside)
    if isinstance(part, Reference):
        if fault := _unknown(agent, part) or _misplaced(agent, inside, rules, part):
            yield fault
    elif isinstance(part, Expression):
        yield from _expression_faults(agent, producer, part)
    elif isinstance(part, Argument):
        if not rules.takes_arguments:
            yield f"an argument can't choose this; use a ${{var:NAME}} in place of {{{shorten(part.name)}}}"
    elif _UNCLOSED.search(part):
        yield "has a reference with no closing }"
    elif rules.is_url and "{" in part[1:] + part[:-1]:
        yield "has a { with no closing }"
    elif (typo := _LIKE_AN_ARGUMENT.fullmatch(part)) and not (rules.braces_are_text or rules.is_url):
        yield _not_a_parameter(agent, producer, typo[1])


def _expression_faults(agent: Agent, producer: str, expression: Expression) -> Iterator[str]:
    if not _EXPRESSION.fullmatch(expression.text):
        forms = "{name}, {+name}, {?name,other} or ${var:NAME}"
        yield f"{{{shorten(expression.text)}}} is not a URL expression such as {forms}"
        return
    for name in expression.names:
        if name not in agent.tools[producer].parameter_names:
            yield _not_a_parameter(agent, producer, name)


def _not_a_parameter(agent: Agent, producer: str, name: str) -> str:
    references = {
        **{each: f"${{var:{each}}}" for each in _variables(agent)},
        **{each: f"${{secret:{each}}}" for each in agent.definition.secrets},
        **{each: f"${{cache:{each}}}" for each in agent.caches},
    }
    meant = closest(name.rpartition(":")[2], references)
    advice = f"did you mean {references[meant]}?" if meant else "declare it under `parameters.properties`"
    return (
        f"{{{shorten(name)}}} is not a parameter{hint(name, agent.tools[producer].parameter_names, advice)}"
    )


def _unknown(agent: Agent, reference: Reference) -> str | None:
    kind, name = reference.kind, reference.name
    if kind not in _KINDS:
        advice = f"use one of {listed(_KINDS)}, or write \\{{ for a plain brace"
        return f"${{{shorten(kind)}:…}} is not a kind of reference{hint(kind, _KINDS, advice)}"
    if reference.pointer and kind != "cache":
        return f"only a cache can be followed by a JSON Pointer, not ${{{kind}:{shorten(name)}}}"
    if kind == "var":
        return _unknown_variable(agent, name)
    if kind == "secret" and name not in agent.definition.secrets:
        return undeclared("secret", name, agent.definition.secrets)
    if kind == "cache" and agent.cache_name(name) not in agent.caches:
        return undeclared("cache", name, agent.caches)
    if kind == "scope" and name not in LEVELS:
        return f"a scope has no {preview(name)}{hint(name, LEVELS)}"
    if kind == "call" and name != "id":
        return f"a call has no {preview(name)}; there is only ${{call:id}}"
    return None


def _unknown_variable(agent: Agent, name: str) -> str | None:
    lacking = [environment for environment, values in agent.environments.items() if name not in values]
    if len(lacking) == len(agent.environments):
        advice = hint(name, _variables(agent), "give it a value under `environments`")
        return f"there is no variable {preview(name)}{advice}"
    return f"the variable {name} has no value in {listed(lacking)}" if lacking else None


def _variables(agent: Agent) -> list[str]:
    return [name for variables in agent.environments.values() for name in variables]


def _misplaced(agent: Agent, inside: Place, rules: TemplateRules, reference: Reference) -> str | None:
    cache = agent.cache_name(reference.name) if reference.kind == "cache" else None
    is_confidential = agent.is_confidential(reference)
    if inside[0] in ("reads", "writes") and (is_confidential or reference.kind == "call"):
        return (
            "a record's name may use only arguments, variables, the scope and caches that aren't credentials"
        )
    if is_confidential and not rules.takes_secrets:
        return "can't hold a secret or a credential; use a ${var:NAME}"
    if inside[0] in ("claims", "headers") and reference.kind == "call":
        return "a JWT outlives a call, so it can't use ${call:id}"
    if cache and cache not in agent.credentials and rules.authorizes:
        return f"the cache {cache} goes in an Authorization header, so it needs `credential: true`"
    return None
