"""The layer that all five functions share."""

from pathlib import Path
from tempfile import TemporaryDirectory

from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from toolstash.cdk.bundling import build_layer
from toolstash.cdk.settings import Architecture

RUNTIME = lambda_.Runtime.PYTHON_3_13
ARCHITECTURES = {"arm64": lambda_.Architecture.ARM_64, "x86_64": lambda_.Architecture.X86_64}


class Layer(Construct):
    def __init__(self, scope: Construct, architecture: Architecture) -> None:
        super().__init__(scope, "Layer")
        self.architecture = ARCHITECTURES[architecture]
        with TemporaryDirectory() as scratch:
            archive = Path(scratch, "layer.zip")
            build_layer(archive, architecture)
            self.version = lambda_.LayerVersion(
                self,
                "Core",
                description="The toolstash server and its dependencies",
                code=lambda_.Code.from_asset(str(archive)),
                compatible_runtimes=[RUNTIME],
                compatible_architectures=[self.architecture],
            )
