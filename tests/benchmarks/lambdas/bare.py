"""The yardstick for a hit's CPU: given DynamoDB requests, sent through boto3's low-level client."""

import base64
import json
import os

import boto3
from botocore import xform_name

client = boto3.client("dynamodb")
requests = json.loads(
    os.environ["BARE_REQUESTS"],
    object_hook=lambda value: {"B": base64.b64decode(value["B"])} if "B" in value else value,
)
calls = [(getattr(client, xform_name(operation)), parameters) for operation, parameters in requests]


def handler(event, context):
    for send, parameters in calls:
        send(**parameters)
    return {"statusCode": 200, "body": "{}"}
