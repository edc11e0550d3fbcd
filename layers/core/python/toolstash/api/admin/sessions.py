"""The admin API's door."""

from toolstash.api.http import Request
from toolstash.services.auth.session import Session, authenticate_admin, open_session
from toolstash.services.errors import Forbidden
from toolstash.store.store import Store


def admin_store(request: Request) -> Store:
    authenticate_admin(request.runtime, request.token)
    return request.runtime.store


def admin_session(request: Request, agent: str) -> Session:
    session = open_session(request.runtime, request.token, agent)
    if not session.key.is_admin:
        raise Forbidden("This route needs an admin key.")
    return session


def session_that_can(request: Request, agent: str, ability: str) -> Session:
    """For the few routes that an agent key's `can` may open."""
    session = open_session(request.runtime, request.token, agent)
    session.require(ability)
    return session
