"""An OpenAPI document as people write them: any member may be missing, or of the wrong type."""

from urllib.parse import unquote

from jsonpointer import JsonPointerException, resolve_pointer

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.wording import kind_of, preview
from toolstash.importers.offers import CannotImport


class Unusable(Exception):
    """Why one operation can't become a tool."""


class Document:
    def __init__(self, content: Json) -> None:
        _require_openapi(content)
        self.root: JsonObject = content
        self.is_swagger = "openapi" not in content
        self.files_referred_to: list[str] = []

    def target(self, reference: str) -> Json:
        """What a $ref points at. Nothing outside the document is ever read."""
        if not reference.startswith("#"):
            self.files_referred_to.append(preview(reference))
            raise Unusable(
                f"it refers to {preview(reference)}, outside the document; a $ref is never fetched"
            )
        for pointer in (unquote(reference[1:]), reference[1:]):
            try:
                if isinstance(found := resolve_pointer(self.root, pointer), dict | bool):
                    return found
            except JsonPointerException:
                continue
        raise Unusable(f"it refers to {preview(reference)}, which the document doesn't define")

    def resolved(self, node: Json) -> JsonObject:
        """The object itself, or the one at the end of its $refs with its own members laid over it."""
        node, followed = as_object(node), set()
        while reference := text_at(node, "$ref"):
            if reference in followed:
                raise Unusable(f"{preview(reference)} refers to itself")
            followed.add(reference)
            node = as_object(self.target(reference)) | without(node, "$ref")
        return dict(node)


def _require_openapi(content: Json) -> None:
    if not isinstance(content, dict):
        raise CannotImport(f"That is not an OpenAPI document: it is {kind_of(content)}.")
    version = content.get("openapi", content.get("swagger", content.get("swaggerVersion")))
    if version is None:
        raise CannotImport("That is not an OpenAPI document: it has neither `openapi` nor `swagger`.")
    if str(version).partition(".")[0] != ("3" if "openapi" in content else "2"):
        raise CannotImport(f"The document is of version {preview(version)}. Use Swagger 2.0 or OpenAPI 3.")


def as_object(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def object_at(node: JsonObject, key: str) -> JsonObject:
    return as_object(node.get(key))


def list_at(node: JsonObject, key: str) -> list[Json]:
    return value if isinstance(value := node.get(key), list) else []


def text_at(node: JsonObject, key: str) -> str:
    return value.strip() if isinstance(value := node.get(key), str) else ""


def texts_at(node: JsonObject, key: str) -> list[str]:
    """A list of texts, for which one text may stand alone."""
    return [each for each in list_at(node, key) or [node.get(key)] if isinstance(each, str)]


def without(node: JsonObject, *keys: str) -> JsonObject:
    return {key: value for key, value in node.items() if key not in keys}
