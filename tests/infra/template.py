"""Reads a synthesized template, and answers for its roles as IAM would."""

import json
from fnmatch import fnmatchcase

from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

PSEUDO_PARAMETERS = {"AWS::Partition": "aws", "AWS::Region": "eu-west-1", "AWS::AccountId": "123456789012"}
FUNCTIONS = "arn:aws:lambda:eu-west-1:123456789012:function"
APIS = "arn:aws:execute-api:eu-west-1:123456789012"
JOBS = ("gateway", "admin", "worker", "rotator", "rollup")
TOOL_RUNNERS = JOBS[:3]


class Template:
    """References read as the logical ID of what they point to, and a function's ARN as a real one."""

    def __init__(self, path):
        self.path = path
        self._raw = json.loads(path.read_text())
        self.resources = self._resolve(self._raw["Resources"])
        self.outputs = {name: self._resolve(output["Value"]) for name, output in self._raw["Outputs"].items()}

    def ids(self, kind):
        return [name for name, resource in self.resources.items() if resource["Type"] == f"AWS::{kind}"]

    def all(self, kind):
        return [self.resources[name]["Properties"] for name in self.ids(kind)]

    def id(self, kind):
        (name,) = self.ids(kind)
        return name

    def one(self, kind):
        return self.resources[self.id(kind)]["Properties"]

    def function(self, job):
        (found,) = [item for item in self.all("Lambda::Function") if item["FunctionName"].endswith(f"-{job}")]
        return found

    def asset(self, location):
        return self.path.with_name(f"asset.{location['S3Key']}")

    def routes(self):
        """Each route's key, and the ARN of its function."""

        def target(route):
            integration = self.resources[route["Target"].removeprefix("integrations/")]["Properties"]
            assert integration["PayloadFormatVersion"] == "2.0"
            return integration["IntegrationUri"]

        return {route["RouteKey"]: target(route) for route in self.all("ApiGatewayV2::Route")}

    def callers_without_permission(self):
        """The source ARNs, of routes and rules, that Lambda would refuse."""
        stage = f"{APIS}:{self.id('ApiGatewayV2::Api')}/{self.one('ApiGatewayV2::Stage')['StageName']}"
        callers = [
            ("apigateway", f"{stage}/{route}", function)
            for key, function in self.routes().items()
            for route in _as_source(key)
        ]
        for rule in self.ids("Events::Rule"):
            callers += [
                ("events", rule, each["Arn"]) for each in self.resources[rule]["Properties"]["Targets"]
            ]
        assert {service for service, _, _ in callers} == {"apigateway", "events"}
        return [
            source for service, source, function in callers if not self._permits(service, source, function)
        ]

    def _permits(self, service, source, function):
        wanted = ("lambda:InvokeFunction", f"{service}.amazonaws.com", function)
        return any(
            (each["Action"], each["Principal"], each["FunctionName"]) == wanted
            and _matches(source, each["SourceArn"])
            for each in self.all("Lambda::Permission")
        )

    def statements(self, job):
        role = self.function(job)["Role"]
        assert self.resources[role]["Properties"].keys() == {"AssumeRolePolicyDocument"}
        policies = [policy for policy in self.all("IAM::Policy") if role in policy["Roles"]]
        return [statement for policy in policies for statement in policy["PolicyDocument"]["Statement"]]

    def allows(self, job, action, resource, context=None):
        statements = self.statements(job)
        effects = {item["Effect"] for item in statements if _applies(item, action, resource, context or {})}
        return effects == {"Allow"}

    def allows_items(self, job, operation, *partition_keys):
        context = {"dynamodb:LeadingKeys": partition_keys}
        return self.allows(job, f"dynamodb:{operation}", self.id("DynamoDB::Table"), context)

    def allows_scan(self, job, attributes):
        """A scan that names no attributes asks for all of them."""
        select = "SPECIFIC_ATTRIBUTES" if attributes else "ALL_ATTRIBUTES"
        context = {"dynamodb:Attributes": attributes, "dynamodb:Select": select}
        return self.allows(job, "dynamodb:Scan", self.id("DynamoDB::Table"), context)

    def replaced_by(self, newer):
        """The types of the resources that an update to `newer` would delete, by AWS's own schemas."""

        def is_kept(name, old):
            new = newer.resources.get(name, {})
            schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", old["Type"]).schema
            fixed = schema.get("createOnlyProperties", []) + schema.get("conditionalCreateOnlyProperties", [])
            return new.get("Type") == old["Type"] and all(
                old.get("Properties", {}).get(key) == new.get("Properties", {}).get(key)
                for key in (pointer.split("/")[2] for pointer in fixed)
            )

        return {old["Type"] for name, old in self.resources.items() if not is_kept(name, old)}

    def _resolve(self, value):
        match value:
            case {"Ref": name} | {"Fn::GetAtt": [name, _]}:
                return PSEUDO_PARAMETERS.get(name) or self._name(name, is_arn="Ref" not in value)
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self._resolve(parts))
            case dict():
                return {key: self._resolve(part) for key, part in value.items()}
            case list():
                return [self._resolve(part) for part in value]
        return value

    def _name(self, logical_id, is_arn):
        resource = self._raw["Resources"].get(logical_id, {})
        if resource.get("Type") != "AWS::Lambda::Function":
            return logical_id
        name = resource["Properties"]["FunctionName"]
        return f"{FUNCTIONS}:{name}" if is_arn else name


def who_may(template, action, resource, context=None):
    return tuple(job for job in JOBS if template.allows(job, action, resource, context))


def who_may_invoke(template, function, context=None):
    return who_may(template, "lambda:InvokeFunction", f"{FUNCTIONS}:{function}", context)


def _as_source(route_key):
    """How a route ends its source ARN: the request's method, and the path as declared."""
    if route_key == "$default":
        return [route_key]
    method, path = route_key.split()
    return [each + path for each in (("GET", "POST", "PUT", "DELETE") if method == "ANY" else [method])]


def listed(value):
    return [value] if isinstance(value, str) else value


def _applies(statement, action, resource, context):
    assert statement.keys() <= {"Effect", "Action", "Resource", "Condition"}
    return (
        _matches(action, statement["Action"])
        and _matches(resource, statement["Resource"])
        and all(
            _holds(operator, context.get(key), expected)
            for operator, tests in statement.get("Condition", {}).items()
            for key, expected in tests.items()
        )
    )


def _holds(operator, actual, expected):
    match operator:
        case "ForAllValues:StringLike":
            return all(_matches(value, expected) for value in actual or ())
        case "ForAllValues:StringEquals":
            return all(value in listed(expected) for value in actual or ())
        case "StringEqualsIfExists":
            return actual is None or actual in listed(expected)
        case "ArnLike":
            return actual is not None and _matches(actual, expected)
        case "StringEquals":
            return actual in listed(expected)
    raise AssertionError(f"{operator} is not modelled here")


def _matches(text, patterns):
    return any(fnmatchcase(text, pattern) for pattern in listed(patterns))
