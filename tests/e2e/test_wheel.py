"""The demo, from an installed package. test_deploy.py deploys from one."""

import json
import subprocess

import pytest

from tests.support.installs import install_from_git, install_from_wheel, run

pytestmark = pytest.mark.timeout(600)


def demo_holds(programs, folder):
    steps = json.loads(run(programs / "toolstash", "demo", "--json", folder=folder))["items"]
    return [step["holds"] for step in steps] == [True] * 6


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
