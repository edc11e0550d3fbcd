"""Judges requests by an OpenAPI document, with openapi-core or bravado-core, in an environment of its own.

Run as a script, it reads {"document", "requests"} on stdin, and prints what is wrong with each request.
"""

import base64
import json
import re
import sys
from types import SimpleNamespace
from urllib.parse import unquote


def as_received(seen):
    from werkzeug.test import EnvironBuilder

    path, _, query = seen["target"].partition("?")
    body = base64.b64decode(seen["body"])
    builder = EnvironBuilder(path, None, query, seen["method"], headers=seen["headers"], data=body or None)
    return builder.get_request()


def judge_of_openapi_3(document):
    from openapi_core import Config, OpenAPI
    from openapi_core.contrib.werkzeug import WerkzeugOpenAPIRequest
    from werkzeug.datastructures import Headers

    document = document | {"servers": [{"url": "/"}]}
    api = OpenAPI.from_dict(document, config=Config(spec_validator_cls=None))

    def judge(request, seen):
        incoming = WerkzeugOpenAPIRequest(request)
        # WSGI can't tell a header's _ from its -.
        incoming.parameters.header = Headers(seen["headers"])
        api.validate_request(incoming)

    return judge


def judge_of_swagger_2(document):
    from bravado_core.request import unmarshal_request
    from bravado_core.spec import Spec

    # It refuses a document in which a scheme has the name of any parameter, so it gets the header's alone.
    schemes = {
        name: each for name, each in document["securityDefinitions"].items() if each.get("in") != "query"
    }
    security = [each for each in document.get("security", []) if each.keys() <= schemes.keys()]
    document = document | {"securityDefinitions": schemes, "security": security}
    settings = {"validate_swagger_spec": False, "use_models": False}
    spec = Spec.from_dict(document | {"basePath": "/"}, "http://localhost", config=settings)
    patterns = {path: re.sub(r"\\\{(.*?)\\\}", "([^/]+)", re.escape(path)) for path in document["paths"]}

    def fields(given):
        return {name: values[0] if len(values) == 1 else values for name, values in given.lists()}

    def judge(request, seen):
        operations = [
            (dict(zip(re.findall("{(.*?)}", path), map(unquote, match.groups()), strict=True)), operation)
            for path, pattern in patterns.items()
            if (match := re.fullmatch(pattern, seen["target"].partition("?")[0]))
            and (operation := spec.get_op_for_request(request.method, path))
        ]
        # Of several paths that fit, the one that spells most out.
        in_path, operation = max(operations, key=lambda each: len(re.sub("{.*?}", "", each[1].path_name)))
        incoming = SimpleNamespace(
            path=in_path,
            query=fields(request.args),
            headers=request.headers,
            form=fields(request.form),
            files={name: file.read() for name, file in request.files.items()},
            json=lambda: request.get_json() if request.is_json else request.get_data(as_text=True) or None,
        )
        unmarshal_request(incoming, operation)

    return judge


def faults(document, requests):
    judge = (judge_of_openapi_3 if "openapi" in document else judge_of_swagger_2)(document)
    for name, seen in requests.items():
        try:
            judge(as_received(seen), seen)
        except Exception as error:
            yield name, f"{type(error).__name__}: {str(error)[:200]} {str(error.__cause__ or '')[-400:]}"


if __name__ == "__main__":
    json.dump(dict(faults(**json.load(sys.stdin))), sys.stdout)
