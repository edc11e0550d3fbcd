"""A function for each stdio server. It runs other people's code, so its role can only write its own log."""

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory

from aws_cdk import Annotations, Duration
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from toolstash.cdk.functions import Functions, function_name
from toolstash.cdk.layer import ARCHITECTURES, RUNTIME
from toolstash.cdk.logs import add_log_group
from toolstash.cdk.mcp_packages import Undeployable, build_server, launcher_of
from toolstash.cdk.settings import InvalidSettings, Settings
from toolstash.cdk.waivers import waive
from toolstash.runners.mcp.stdio import function_suffix
from toolstash.stdio.config import Config, ConfigError, Program

_RUNTIMES = {"uvx": RUNTIME, "npx": lambda_.Runtime.NODEJS_24_X}


class McpServers(Construct):
    def __init__(self, scope: Construct, settings: Settings, functions: Functions) -> None:
        super().__init__(scope, "McpServers")
        self._settings = settings
        self._prefix = function_name(settings, "mcp-")
        # By the function's name.
        self.functions: dict[str, lambda_.Function] = {}
        self._build = hashlib.sha256()
        try:
            config = Config.read(Path(settings.mcp_servers))
            for name, program in config.programs().items():
                try:
                    self._add(name, program, config.folder)
                except Undeployable as why:
                    raise config.fault(name, str(why).rstrip(".\n")) from None
        except ConfigError as error:
            raise InvalidSettings(f"mcpServers: {error}") from None
        for function in functions.tool_runners:
            function.add_environment("TOOLSTASH_MCP_FUNCTIONS", self._prefix)
            # Results depend on this. It must change after the servers do, or old code's would pass for new.
            function.add_environment("TOOLSTASH_MCP_BUILD", self._build.hexdigest()[:16])
            function.node.add_dependency(*self.functions.values())
        waive(self, "L1", "A server's packages are installed for this version of its runtime.")

    def _add(self, server: str, program: Program, folder: Path) -> None:
        name = self._prefix + function_suffix(server)
        runtime = _RUNTIMES[launcher_of(program)]
        scope = Construct(self, function_suffix(server))
        log_group = add_log_group(scope, "Logs", f"/aws/lambda/{name}")
        role = iam.Role(scope, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        log_group.grant_write(role)
        with TemporaryDirectory() as scratch:
            archive = Path(scratch, "code.zip")
            for warning in build_server(archive, program, folder, self._settings.architecture):
                Annotations.of(scope).add_warning_v2("toolstash:mcpServer", f"The server {server} {warning}.")
            self._build.update(name.encode() + archive.read_bytes())
            self.functions[name] = lambda_.Function(
                scope,
                "Function",
                function_name=name,
                description=f"Runs the MCP server {server}"[:256],
                code=lambda_.Code.from_asset(str(archive)),
                handler="relay.handler",
                runtime=runtime,
                architecture=ARCHITECTURES[self._settings.architecture],
                # The relay ends each call at its tool's own timeout.
                timeout=Duration.minutes(15),
                memory_size=1024,
                role=role,
                log_group=log_group,
            )
