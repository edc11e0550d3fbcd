"""The demo and the client, from installed packages. test_deploy.py deploys from one."""

import json
import subprocess
import tomllib

import pytest

from tests.support.environments import ROOT
from tests.support.installs import install_client_alone, install_from_git, install_from_wheel, run
from tests.support.local import TOOLSTASH
from tests.support.manual import blocks, page
from toolstash.testing import local_gateway

pytestmark = pytest.mark.timeout(600)


def demo_holds(programs, folder):
    steps = json.loads(run(programs / "toolstash", "demo", "--json", folder=folder))["items"]
    return [step["holds"] for step in steps] == [True] * 8


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    return install_from_wheel(tmp_path_factory.mktemp("wheel"))


def test_the_demo_runs_from_a_wheel_on_python_3_11(from_wheel, tmp_path):
    assert demo_holds(from_wheel, tmp_path)
    assert (from_wheel.parent / "lib/python3.11/site-packages/toolstash/console/index.html").exists()


def test_deploying_without_the_extra_says_what_to_install(from_wheel, tmp_path):
    for command in (
        ["toolstash", "init", "--stack"],
        ["python", "-c", "from toolstash.cdk import Toolstash"],
    ):
        program, *arguments = command
        done = subprocess.run(
            [from_wheel / program, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert "[deploy]" in done.stderr


def test_the_demo_runs_from_a_git_url(tmp_path):
    assert demo_holds(install_from_git(tmp_path), tmp_path)


def test_the_client_installs_alone_in_under_10_mb_and_runs_the_manuals_functions(tmp_path):
    python = install_client_alone(tmp_path) / "python"
    module, program, *_ = blocks(page("functions.md"), "python")
    (tmp_path / "shop_tools.py").write_text(module)
    run(*TOOLSTASH, *blocks(page("functions.md"), "sh")[0].splitlines()[0].split()[1:], folder=tmp_path)

    with local_gateway(tmp_path / "agent.yaml") as gateway:
        environment = {"TOOLSTASH_URL": gateway.url, "TOOLSTASH_KEY": gateway.admin_key}
        output = subprocess.check_output([python, "-c", program], cwd=tmp_path, env=environment, text=True)

    assert output.splitlines() == ["Looking up A1"] * 2
    assert sum(file.stat().st_size for file in tmp_path.glob("venv/lib/**/*") if file.is_file()) < 10_000_000


def test_the_client_has_the_packages_version_and_needs():
    whole, client = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "layers/client")
    )

    assert (client["version"], client["requires-python"]) == (whole["version"], whole["requires-python"])
    assert set(client["dependencies"]) <= set(whole["dependencies"])
