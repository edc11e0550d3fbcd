"""The table, the bucket and the key. All three outlive the stack."""

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from constructs import Construct

from toolstash.cdk.waivers import waive
from toolstash.store import layout

# Unlike RETAIN, this leaves nothing behind when a first deploy rolls back.
KEEP = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE


class Storage(Construct):
    def __init__(self, scope: Construct, history_days: int) -> None:
        super().__init__(scope, "Storage")
        self.table = dynamodb.Table(
            self,
            "Table",
            partition_key=dynamodb.Attribute(name=layout.PARTITION_KEY, type=dynamodb.AttributeType.STRING),
            sort_key=dynamodb.Attribute(name=layout.SORT_KEY, type=dynamodb.AttributeType.STRING),
            time_to_live_attribute=layout.TTL_ATTRIBUTE,
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
                point_in_time_recovery_enabled=True
            ),
            removal_policy=KEEP,
        )
        self.bucket = s3.Bucket(
            self,
            "Bucket",
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            encryption=s3.BucketEncryption.S3_MANAGED,
            enforce_ssl=True,
            lifecycle_rules=[
                _expire(layout.RESULT_OBJECTS, layout.RESULT_OBJECT_DAYS),
                _expire(layout.HISTORY_OBJECTS, history_days + 1),
            ],
            removal_policy=KEEP,
        )
        self.key = kms.Key(
            self,
            "Key",
            description="Encrypts toolstash's secrets and credentials",
            enable_key_rotation=True,
            removal_policy=KEEP,
        )
        waive(
            self.bucket, "S1", "Only the stack's functions use the bucket, and the history records each call."
        )


def _expire(prefix: str, days: int) -> s3.LifecycleRule:
    return s3.LifecycleRule(id=prefix.rstrip("/"), prefix=prefix, expiration=Duration.days(days))
