"""The admin API's door."""

from toolstash.api.http import Request
from toolstash.services.auth.principal import Ability
from toolstash.services.auth.session import Session, authenticate_admin, open_session
from toolstash.store.store import Store


def admin_store(request: Request) -> Store:
    authenticate_admin(request.bearer)
    return request.runtime.store


def admin_session(request: Request, agent: str) -> Session:
    session = open_session(request.bearer, agent)
    session.principal.require_admin()
    return session


def session_that_can(request: Request, agent: str, ability: Ability) -> Session:
    """For the few routes that an agent key's `can` may open."""
    session = open_session(request.bearer, agent)
    session.principal.require(ability)
    return session
