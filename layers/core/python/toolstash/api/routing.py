"""Routes: declared once, for Powertools to match and for OpenAPI to describe."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2
from aws_lambda_powertools.utilities.typing import LambdaContext
from msgspec import Struct

from toolstash.api.http import Request, reply
from toolstash.api.problems import problem, problem_for
from toolstash.definitions.base import Model
from toolstash.services.runtime import current_runtime
from toolstash.services.telemetry import invocation

# It returns one of `reply_models`, or a whole response where it chooses the status or sets headers.
Action: TypeAlias = Callable[..., Mapping[str, object] | Response[Any]]
ActionT = TypeVar("ActionT", bound=Action)


class Route(Struct, frozen=True):
    method: str
    # With parameters as `<name>`.
    path: str
    action: Action
    # Without one, the route is left out of OpenAPI.
    summary: str | None = None
    query: type[Model] | None = None
    body: type[Model] | None = None
    headers: tuple[str, ...] = ()
    required_headers: tuple[str, ...] = ()
    needs_key: bool = True
    # The status of an action that returns a model.
    status: int = 200
    # For an action that returns a whole response: its models by status, with None for no body.
    replies: Mapping[int, type | None] | None = None


class Routes(list[Route]):
    def __init__(self, prefix: str = "") -> None:
        super().__init__()
        self._prefix = prefix

    def add(
        self, method: str, path: str, summary: str | None = None, **details: Any
    ) -> Callable[[ActionT], ActionT]:
        """The action is given the request, and the path's parameters by name."""

        def declare(action: ActionT) -> ActionT:
            self.append(Route(method, self._prefix + path, action, summary, **details))
            return action

        return declare


_event: ContextVar[APIGatewayProxyEventV2] = ContextVar("event")


class Api(APIGatewayHttpResolver):
    def __init__(self, routes: Iterable[Route]) -> None:
        super().__init__(debug=False)
        self._declared = list(routes)
        for route in self._declared:
            self.route(route.path, route.method)(self._serving(route))
        self.not_found(self._no_route)

    @property
    def current_event(self) -> APIGatewayProxyEventV2:  # type: ignore[override]
        # Powertools keeps the event on a class, where threads of one process would see each other's.
        return _event.get()

    def handle(self, event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
        _event.set(APIGatewayProxyEventV2(event))
        with invocation(event, context):
            return self.resolve(event, context)

    def _serving(self, route: Route) -> Action:
        def serve(**parameters: str) -> Response[Any]:
            try:
                answer = route.action(Request(current_runtime(), self.current_event.raw_event), **parameters)
                return answer if isinstance(answer, Response) else reply(answer, route.status)
            except Exception as error:
                return problem_for(error)

        return serve

    def _no_route(self, _: Exception) -> Response[Any]:
        path = self.current_event.path
        allowed = [
            each.method for each in self._declared if re.fullmatch(re.sub(r"<\w+>", "[^/]+", each.path), path)
        ]
        if allowed and self.current_event.http_method not in allowed:
            return problem(405, f"This route takes {', '.join(allowed)}.", {"Allow": ", ".join(allowed)})
        return problem(404, "There is no such route.")
