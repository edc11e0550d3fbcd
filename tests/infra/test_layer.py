import importlib.util
import re
import sys
import zipfile

import botocore.session
import pytest

from toolstash.cdk import bundling

AARCH64 = (183).to_bytes(2, "little")
UNCHECKED_HASH = (1).to_bytes(4, "little")
MEGABYTE = 1_000_000

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("layer") / "layer.zip"
    bundling.build_layer(path, "arm64")
    return path


@pytest.fixture(scope="module")
def layer(archive):
    with zipfile.ZipFile(archive) as opened:
        yield opened


def children(layer, folder):
    return {path.name for path in zipfile.Path(layer, f"python/{folder}").iterdir()} - {"__pycache__"}


def servers_source(layer):
    modules = [name for name in layer.namelist() if re.match(r"python/toolstash/.*py$", name)]
    # Only the command line imports this one, which reads the user's own code.
    modules.remove("python/toolstash/importers/python.py")
    return b"\n".join(map(layer.read, modules)).decode()


def test_it_holds_the_server_and_none_of_the_tools_around_it(layer):
    held = children(layer, "toolstash/")
    assert {"__init__.py", "api", "services", "runners", "store", "rules", "definitions"} <= held
    assert not {"cdk", "cli", "client", "console", "local", "testing.py"} & held


def test_it_holds_all_of_toolstash_that_the_server_imports(layer):
    imported = set(re.findall(r"^ *(?:from|import) toolstash\.(\w+)", servers_source(layer), re.MULTILINE))
    assert {"store"} < imported <= {name.removesuffix(".py") for name in children(layer, "toolstash/")}


def test_it_holds_the_servers_dependencies_and_not_the_command_lines(layer):
    packages = children(layer, "")
    assert {"aws_lambda_powertools", "boto3", "jsonschema_rs", "jwt", "pynamodb", "quickjs"} <= packages
    assert not {"aws_cdk", "bin", "httpx", "moto", "rich", "typer"} & packages


def test_it_holds_every_package_that_the_server_imports(layer):
    """Some are imported only when a rare request comes, and the tests' own environment has them all."""
    statements = r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?$)"
    imported = {"".join(names) for names in re.findall(statements, servers_source(layer), re.MULTILINE)}
    held = {name.partition(".")[0] for name in children(layer, "")}
    assert {"pynamodb", "jwt"} < imported - sys.stdlib_module_names <= held


def test_every_native_library_is_for_arm64_linux(layer):
    libraries = [name for name in layer.namelist() if name.endswith(".so")]
    assert len(libraries) >= 4
    headers = {layer.read(name)[:20] for name in libraries}
    assert {(header[:4], header[18:]) for header in headers} == {(b"\x7fELF", AARCH64)}


def test_every_module_has_bytecode_that_python_uses_whatever_the_files_date(layer):
    sources = [zipfile.Path(layer, name) for name in layer.namelist() if name.endswith(".py")]
    assert len(sources) > 500
    for source in sources:
        compiled = layer.read(f"{source.parent.at}__pycache__/{source.stem}.cpython-313.pyc")
        assert compiled[4:8] == UNCHECKED_HASH
        if sys.version_info[:2] == (3, 13):
            assert compiled[:4] == importlib.util.MAGIC_NUMBER
            assert compiled[8:16] == importlib.util.source_hash(source.read_bytes())


def test_it_describes_each_aws_service_that_the_server_names(layer):
    """Pruning is safe only while this holds."""
    named = set(re.findall(r'client\w*[(\[]\s*"([\w-]+)"', servers_source(layer)))
    used = named & set(botocore.session.Session().get_available_services())
    models = children(layer, "botocore/data/")
    assert {"s3", "kms", "lambda", "bedrock-runtime"} <= used
    assert used | {"dynamodb", "endpoints.json", "partitions.json"} <= models
    assert "ec2" not in models


def test_it_is_well_within_lambdas_limit(layer):
    assert sum(entry.file_size for entry in layer.infolist()) < 125 * MEGABYTE


def test_a_build_from_scratch_elsewhere_gives_the_same_bytes(archive, tmp_path):
    bundling.build_layer(tmp_path / "again.zip", "arm64", cache=tmp_path / "cache")
    assert (tmp_path / "again.zip").read_bytes() == archive.read_bytes()


def test_a_second_build_installs_nothing(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(bundling, "_install", lambda *_: pytest.fail("the dependencies were installed again"))
    bundling.build_layer(tmp_path / "again.zip", "arm64")
    assert (tmp_path / "again.zip").stat().st_size == archive.stat().st_size
