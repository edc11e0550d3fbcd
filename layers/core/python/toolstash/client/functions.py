"""A Python function that stands for a `caller` tool."""

import inspect
import json
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, get_type_hints
from weakref import WeakKeyDictionary

from toolstash.client.captures import Captures, Names
from toolstash.client.code import hashed
from toolstash.client.transport import encode
from toolstash.client.values import Codec, codec_for, types_in

# All that have been decorated, in order, for `toolstash import python`: a framework's decorator hides them.
DECORATED: "WeakKeyDictionary[Function, None]" = WeakKeyDictionary()
# Each look may find more code, and so more names. Nearly always the first is enough.
_MOST_LOOKS = 8


class Arguments(NamedTuple):
    """Those of a call from Python: the caller's own objects, and what the gateway is sent."""

    given: Mapping[str, Any]
    sent: dict[str, Any]
    # By name, the types in those that JSON would give back otherwise, such as a tuple as a list.
    unsent: dict[str, Any]


class Function:
    """Raises TypeError for a function whose input can't be told from its arguments."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        read_only: bool = False,
        version: str = "",
        identity: str | None = None,
    ) -> None:
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            raise TypeError("Only a function can be a tool. Put this decorator below any framework's.")
        if not (identity is None or (isinstance(identity, str) and identity)):
            raise TypeError("`identity` must be text that stands for what the function holds.")
        self.original, self._version, self._identity = function, version, identity
        self._captures = Captures(function, identity, Names())
        # Now, so that it takes over the tokens of a function that it replaces.
        self._look()
        self.name = name or function.__name__
        self.signature = inspect.signature(function)
        self.is_async = inspect.iscoroutinefunction(function)
        # What its author says, and what is known: the gateway's latest word goes before that.
        self.claims_read_only = self.is_read = read_only
        # Set if it replaced a twin: the only account and person for whom a call by name may run it.
        self.only_for: tuple[str | None, ...] | None = None
        if flaw := self._flaw():
            raise TypeError(f"{self.name} can't be a tool: {flaw}.")

    @cached_property
    def _annotations(self) -> dict[str, Any]:
        """Not read until they are needed, since they may name what is defined further down."""
        try:
            return get_type_hints(self.original, include_extras=True)
        except NameError as error:
            raise TypeError(f"{self.name} can't be a tool: in its annotations, {error}.") from None

    def code(self, unsent: Mapping[str, Any] | None = None) -> str:
        """All that tells its results apart, beside the scope and the arguments that are sent."""
        shapes = [codec.shape for codec in self._codecs.values()]
        return hashed([self._look().digest, self._version, shapes, unsent or None])

    def is_twin_of(self, other: "Function") -> bool:
        """Whether both are of the same source and hold different things, as from a factory."""
        ours, theirs = (inspect.unwrap(each.original).__code__ for each in (self, other))
        return ours is theirs and (other.only_for is not None or self._look().digest != other._look().digest)

    @property
    def may_call_tools(self) -> bool:
        """Whether its code holds a client or a decorated function, or names one that it imports."""
        names = self._captures.names.used
        return self._captures.holds_a_tool or any(each.name in names for each in list(DECORATED))

    def _look(self) -> Captures:
        """Anew for each call, since an attribute may have been set, or a notebook's cell run again."""
        known = self._captures.names
        for _ in range(_MOST_LOOKS):
            captures = Captures(self.original, self._identity, known)
            if captures.names == known:
                break
            known = captures.names
        self._captures = captures
        return captures

    @property
    def result(self) -> Codec:
        return self._codecs["return"]

    def check_annotations(self) -> None:
        """Raises the TypeError that its first call would."""
        _ = self._codecs

    def arguments_of(self, positional: tuple[Any, ...], named: Mapping[str, Any]) -> Arguments:
        """With their defaults, so that leaving one out is the same input as spelling it."""
        bound = self.signature.bind(*positional, **named)
        bound.apply_defaults()
        sent, unsent = {}, {}
        for name, value in bound.arguments.items():
            codec = self._codecs[name]
            try:
                text = codec.dump_argument(value)
            except ValueError as error:
                if value is self.signature.parameters[name].default:
                    continue
                advice = "Does the parameter's annotation name its type?"
                raise TypeError(f"{self.name} can't send its `{name}` as JSON: {error}. {advice}") from None
            sent[name] = json.loads(text)
            if (types := types_in(value)) != types_in(codec.load_text(text)):
                unsent[name] = types
        return Arguments(bound.arguments, sent, unsent)

    def run(self, arguments: Mapping[str, Any], own: Arguments | None = None) -> Any:
        """On the gateway's arguments. Where it has left one of `own` alone, on the caller's very object."""
        codecs = {name: self._codecs[name] for name in self.signature.parameters}
        named = {}
        for name, value in arguments.items():
            if own and name in own.sent and encode(own.sent[name]) == encode(value):
                named[name] = own.given[name]
            elif name in codecs:
                named[name] = codecs[name].load(value)
            elif not own:
                # A model's mistake, which the function names. From Python it is a newer version's default.
                named[name] = value
        return self.original(**named)

    @cached_property
    def _codecs(self) -> dict[str, Codec]:
        annotations = {
            name: self._annotations.get(name, Any) for name in (*self.signature.parameters, "return")
        }
        try:
            return {name: codec_for(each, is_lenient=name == "return") for name, each in annotations.items()}
        except TypeError as error:
            raise TypeError(f"{self.name} can't be a tool: {error}") from None

    def _flaw(self) -> str | None:
        inner, parameters = inspect.unwrap(self.original), self.signature.parameters
        if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
            return "it yields, and a tool has one result"
        if inspect.iscoroutinefunction(inner) and not self.is_async:
            return "it is async, but a decorator below this one isn't"
        if next(iter(parameters), None) in ("self", "cls"):
            return "it is a method, and its object is no part of its input"
        for parameter in parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                return f"a tool's arguments go by name, and `{parameter}` is {parameter.kind.description}"
        return None
