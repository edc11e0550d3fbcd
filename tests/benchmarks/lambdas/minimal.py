"""The yardstick for cold starts: one Powertools route that gets one PynamoDB item."""

import os

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from pynamodb.attributes import UnicodeAttribute
from pynamodb.models import Model

app = APIGatewayHttpResolver()


class Item(Model):
    class Meta:
        table_name = os.environ["TOOLSTASH_TABLE"]

    pk = UnicodeAttribute(hash_key=True)
    sk = UnicodeAttribute(range_key=True)


@app.post("/v1/agents/<agent>/tools/<tool>/calls")
def call(agent, tool):
    return {"result": Item.get(f"def#head#{agent}", "-").pk}


def handler(event, context):
    return app.resolve(event, context)
