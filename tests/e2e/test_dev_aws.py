"""The embedded AWS, and the settings that keep an SDK on it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import boto3
import httpx
import pytest

from toolstash.local.aws import EmbeddedAws, create_resources, fake_aws_environment


@pytest.fixture(scope="module")
def aws():
    with EmbeddedAws() as aws:
        create_resources(aws.url)
        yield aws


@pytest.fixture
def session(aws, monkeypatch):
    for name, value in fake_aws_environment(aws.url).items():
        monkeypatch.setenv(name, value)
    return boto3.Session()


def key(pk, sk="-"):
    return {"pk": {"S": pk}, "sk": {"S": sk}}


def test_concurrent_updates_lose_no_count(session):
    dynamodb = session.client("dynamodb")

    def add(_):
        change = {"UpdateExpression": "ADD n :one", "ExpressionAttributeValues": {":one": {"N": "1"}}}
        reply = dynamodb.update_item(
            TableName="toolstash", Key=key("count"), ReturnValues="ALL_NEW", **change
        )
        return int(reply["Attributes"]["n"]["N"])

    with ThreadPoolExecutor(10) as threads:
        assert sorted(threads.map(add, range(200))) == list(range(1, 201))


def test_a_query_pages_through_its_own_partition_in_order(session):
    dynamodb = session.client("dynamodb")
    for pk, sk in ["pb", "qa", "pc", "pa"]:
        dynamodb.put_item(TableName="toolstash", Item=key(pk, sk))

    def sort_keys(pk):
        asked = {"KeyConditionExpression": "pk = :pk", "ExpressionAttributeValues": {":pk": {"S": pk}}}
        pages = dynamodb.get_paginator("query").paginate(TableName="toolstash", Limit=2, **asked)
        return [item["sk"]["S"] for page in pages for item in page["Items"]]

    assert [sort_keys(pk) for pk in "pqr"] == [["a", "b", "c"], ["a"], []]


def test_creating_the_resources_again_keeps_them_and_their_data(aws, session):
    first = create_resources(aws.url, "again")
    body = os.urandom(2_000_000)
    session.client("s3").put_object(Bucket="again", Key="results/a b#é", Body=body)
    session.client("dynamodb").put_item(TableName="again", Item=key("kept"))

    assert create_resources(aws.url, "again") == first
    assert session.client("s3").get_object(Bucket="again", Key="results/a b#é")["Body"].read() == body
    assert "Item" in session.client("dynamodb").get_item(TableName="again", Key=key("kept"))
    time_to_live = session.client("dynamodb").describe_time_to_live(TableName="again")[
        "TimeToLiveDescription"
    ]
    assert time_to_live == {"AttributeName": "ttl", "TimeToLiveStatus": "ENABLED"}


def test_the_users_own_aws_settings_have_no_say(aws, upstream, tmp_path, monkeypatch):
    config = tmp_path / "config"
    config.write_text(f"[default]\nendpoint_url = {upstream.url}\nregion = eu-west-1\n")
    for name, value in {
        "AWS_PROFILE": "work",
        "AWS_CONFIG_FILE": str(config),
        "AWS_SESSION_TOKEN": "the-users-token",
        "AWS_ENDPOINT_URL_DYNAMODB": upstream.url,
        "AWS_USE_FIPS_ENDPOINT": "true",
        "http_proxy": upstream.url,
    }.items():
        monkeypatch.setenv(name, value)
    script = """
import boto3
print(boto3.Session().get_credentials().token, *boto3.client("dynamodb").list_tables()["TableNames"])"""

    create_resources(aws.url)
    environment = os.environ | fake_aws_environment(aws.url)
    token, *tables = subprocess.check_output(
        [sys.executable, "-c", script], env=environment, text=True
    ).split()

    assert token == "None"
    assert "toolstash" in tables
    assert upstream.requests == []


def test_a_web_page_cannot_read_the_store(aws):
    signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/s3/aws4_request"}

    def status(headers):
        return httpx.get(f"{aws.url}/toolstash", headers=headers, trust_env=False).status_code

    assert status(signed) == 200
    assert status({}) == status(signed | {"Origin": "https://page.example"}) == 400
    assert status(signed | {"Host": "page.example"}) == 403
