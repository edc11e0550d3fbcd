"""A stand-in for AWS on loopback, the settings that keep an SDK on it, and toolstash's resources there."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import botocore.loaders
import botocore.session
from botocore.config import Config

from toolstash.local.child import Child
from toolstash.local.data_folder import DataFolder
from toolstash.local.loopback import listen, url_of
from toolstash.store.layout import PARTITION_KEY, SORT_KEY, TTL_ATTRIBUTE

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_kms import KMSClient
    from mypy_boto3_s3 import S3Client

REGION = "us-east-1"
FAKE_KEY = "testing"
# Of the table, the bucket and the key's alias.
RESOURCE_NAME = "toolstash"

# Spelled as in CloudFormation's AWS::DynamoDB::Table.
TABLE_DEFINITION: dict[str, Any] = {
    "KeySchema": [
        {"AttributeName": PARTITION_KEY, "KeyType": "HASH"},
        {"AttributeName": SORT_KEY, "KeyType": "RANGE"},
    ],
    "AttributeDefinitions": [
        {"AttributeName": PARTITION_KEY, "AttributeType": "S"},
        {"AttributeName": SORT_KEY, "AttributeType": "S"},
    ],
    "BillingMode": "PAY_PER_REQUEST",
    "TimeToLiveSpecification": {"AttributeName": TTL_ATTRIBUTE, "Enabled": True},
}


class EmbeddedAws:
    """moto's DynamoDB, S3 and KMS at `url`, with the data in memory, or in an open data `folder`.

    It is a process of its own, so it shares nothing with another one or with the caller's own use of moto.
    Requests that arrive while it is starting wait for it.
    """

    url: str
    pid: int

    def __init__(self, folder: DataFolder | None = None) -> None:
        self._folder = folder

    def __enter__(self) -> Self:
        with listen() as listener:
            self.url = url_of(listener)
            self._process = Child(
                "toolstash.local.emulator",
                str(listener.fileno()),
                str(self._folder.path) if self._folder else "",
                environment=isolated_environment(self.url) | {"MOTO_DISABLE_GLOBAL_CORS": "true"},
                pass_fds=[listener.fileno()],
            )
        self.pid = self._process.pid
        return self

    def __exit__(self, *_: object) -> None:
        self._process.stop()


def fake_aws_environment(endpoint: str) -> dict[str, str]:
    """Variables that send every AWS request to `endpoint` with fake keys, whatever else is set."""
    services = ("DYNAMODB", "S3", "KMS", "LAMBDA", "BEDROCK_RUNTIME", "STS")
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if direct != "*":
        direct = f"{direct},127.0.0.1,localhost,::1".lstrip(",")
    return {
        "AWS_ACCESS_KEY_ID": FAKE_KEY,
        "AWS_SECRET_ACCESS_KEY": FAKE_KEY,
        "AWS_SESSION_TOKEN": "",
        "AWS_SECURITY_TOKEN": "",
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_PROFILE": "default",
        "AWS_DEFAULT_PROFILE": "default",
        "AWS_CONFIG_FILE": str(Path(__file__).with_name("aws-config.ini")),
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
        "AWS_USE_FIPS_ENDPOINT": "false",
        "AWS_USE_DUALSTACK_ENDPOINT": "false",
        "AWS_ENDPOINT_URL": endpoint,
        "NO_PROXY": direct,
        "no_proxy": direct,
    } | {f"AWS_ENDPOINT_URL_{service}": endpoint for service in services}


def isolated_environment(endpoint: str) -> dict[str, str]:
    """A whole environment for a child process: this one's, less all that it says about AWS and toolstash."""
    foreign = ("AWS_", "BOTO_", "MOTO_", "POWERTOOLS_", "TOOLSTASH_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return kept | fake_aws_environment(endpoint)


def share_aws_models() -> None:
    """Give this process's botocore sessions one loader. Each would read the same megabytes of JSON again."""
    setattr(botocore.session, "create_loader", cache(botocore.loaders.create_loader))  # noqa: B010


def create_resources(endpoint: str, name: str = RESOURCE_NAME) -> dict[str, str]:
    """Makes the table, bucket and key unless they exist, and returns the variables that name them."""
    session = _unconfigured_session()
    config = Config(proxies={}, connect_timeout=3, retries={"total_max_attempts": 1})

    def client(service: str) -> Any:
        return session.create_client(service, REGION, endpoint_url=endpoint, config=config)

    dynamodb, s3, kms = client("dynamodb"), client("s3"), client("kms")
    _create_table(dynamodb, name)
    _create_bucket(s3, name)
    return {"TOOLSTASH_TABLE": name, "TOOLSTASH_BUCKET": name, "TOOLSTASH_KMS_KEY": _create_key(kms, name)}


def _unconfigured_session() -> botocore.session.Session:
    """A session that reads neither the user's profile nor their files."""
    session = botocore.session.Session(
        {
            "profile": (None, None, None, None),
            "config_file": (None, None, os.devnull, None),
            "credentials_file": (None, None, os.devnull, None),
            "use_fips_endpoint": (None, None, False, None),
            "use_dualstack_endpoint": (None, None, False, None),
            "defaults_mode": (None, None, "legacy", None),
        }
    )
    session.set_credentials(FAKE_KEY, FAKE_KEY)
    return session


def _create_table(dynamodb: "DynamoDBClient", name: str) -> None:
    definition = dict(TABLE_DEFINITION)
    time_to_live = definition.pop("TimeToLiveSpecification")
    with suppress(dynamodb.exceptions.ResourceInUseException):
        dynamodb.create_table(TableName=name, **definition)
        dynamodb.get_waiter("table_exists").wait(TableName=name, WaiterConfig={"Delay": 1})
        dynamodb.update_time_to_live(TableName=name, TimeToLiveSpecification=time_to_live)


def _create_bucket(s3: "S3Client", name: str) -> None:
    with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
        s3.create_bucket(Bucket=name)


def _create_key(kms: "KMSClient", name: str) -> str:
    alias = f"alias/{name}"
    with suppress(kms.exceptions.NotFoundException):
        return kms.describe_key(KeyId=alias)["KeyMetadata"]["Arn"]
    key = kms.create_key()["KeyMetadata"]
    kms.create_alias(AliasName=alias, TargetKeyId=key["KeyId"])
    return key["Arn"]
