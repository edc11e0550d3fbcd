"""The `lambda` kind: an invocation of a Lambda function."""

from typing import Annotated

from toolstash.definitions.base import Place, Text, doc
from toolstash.definitions.kinds.kind import TARGET, Kind, TemplateRules


class Lambda(Kind):
    name = "lambda"
    runner = "toolstash.runners.lambda_"

    function: Annotated[Text, doc("A name or an ARN.")]

    @property
    def why_a_write(self) -> str | None:
        return "it is a Lambda function"

    def template_rules(self, field: Place) -> TemplateRules:
        return TARGET
