"""The five Lambda functions. Each has its own log group, and a role that starts with only that."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from aws_cdk import Duration
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from toolstash.cdk.bundling import build_function
from toolstash.cdk.layer import RUNTIME, Layer
from toolstash.cdk.logs import add_log_group
from toolstash.cdk.settings import Settings
from toolstash.cdk.storage import Storage
from toolstash.cdk.waivers import waive
from toolstash.definitions import limits


def function_name(settings: Settings, job: str) -> str:
    """Names are fixed so that a function's own settings and role can mention it."""
    return f"{settings.name}-{job}"


class Functions(Construct):
    def __init__(self, scope: Construct, settings: Settings, storage: Storage, layer: Layer) -> None:
        super().__init__(scope, "Functions")
        self._settings = settings
        self._layer = layer
        self._environment = _environment(settings, storage)
        self.by_job: dict[str, lambda_.Function] = {}

        self.gateway = self._add("gateway", "Serves agents' calls", seconds=30, memory=1024)
        self.admin = self._add(
            "admin", "Serves the admin API and the console", seconds=30, memory=1024, folder="console"
        )
        self.worker = self._add(
            "worker", "Runs long and approved calls, and erasures", seconds=900, memory=1024
        )
        self.rotator = self._add("rotator", "Renews JWTs", seconds=55, memory=512)
        self.rollup = self._add(
            "rollup", "Sums the history into statistics", seconds=55, memory=limits.ROLLUP_MEGABYTES
        )

        # Relative to the function's code, which is its working directory.
        self.admin.add_environment("TOOLSTASH_CONSOLE_DIR", "console")
        # The worker ignores events older than 90 s. Lambda retries after one minute, then after two more.
        self.worker.configure_async_invoke(max_event_age=Duration.seconds(90), retry_attempts=1)
        self.tool_runners = (self.gateway, self.admin, self.worker)
        waive(self, "L1", "The layer's wheels and bytecode are built for this version of Python.")

    def _add(
        self, job: str, description: str, seconds: int, memory: int, folder: str = ""
    ) -> lambda_.Function:
        name = function_name(self._settings, job)
        scope = Construct(self, job.title())
        log_group = add_log_group(scope, "Logs", f"/aws/lambda/{name}")
        role = iam.Role(scope, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        log_group.grant_write(role)
        with TemporaryDirectory() as scratch:
            archive = Path(scratch, "code.zip")
            build_function(archive, job, folder)
            self.by_job[job] = lambda_.Function(
                scope,
                "Function",
                function_name=name,
                description=description,
                code=lambda_.Code.from_asset(str(archive)),
                handler="handler.handler",
                runtime=RUNTIME,
                architecture=self._layer.architecture,
                layers=[self._layer.version],
                timeout=Duration.seconds(seconds),
                memory_size=memory,
                role=role,
                log_group=log_group,
                # The app ID names the function in the user agent of its AWS requests.
                environment={**self._environment, "AWS_SDK_UA_APP_ID": f"toolstash-{job}"},
            )
        return self.by_job[job]


def _environment(settings: Settings, storage: Storage) -> Mapping[str, str]:
    networks = ",".join(settings.allowed_networks)
    return {
        "TOOLSTASH_TABLE": storage.table.table_name,
        "TOOLSTASH_BUCKET": storage.bucket.bucket_name,
        "TOOLSTASH_KMS_KEY": storage.key.key_arn,
        "TOOLSTASH_WORKER": function_name(settings, "worker"),
        "TOOLSTASH_HISTORY_DAYS": str(settings.history_days),
        "TOOLSTASH_PREFETCH_WORKERS": str(settings.prefetch_workers),
        "POWERTOOLS_SERVICE_NAME": settings.name,
        **({"TOOLSTASH_ALLOWED_NETWORKS": networks} if networks else {}),
    }
