"""Folders from which a gateway is deployed, other than the checkout itself."""

import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

from tests.support.environments import ROOT
from tests.support.installs import LEAKS, require_git_checkout

# The commit of each release.
RELEASES = {"0.1.0": "294e3a5", "0.2.0": "977fd07"}


class Project:
    """A user's folder, with a saved login of its own. `command` is the `toolstash` that they have."""

    def __init__(self, aws, folder, command):
        self.folder = folder
        self.command = command
        self._aws = aws

    def toolstash(self, *arguments, code=0):
        home = str(self.folder)
        environment = {name: value for name, value in self._aws.environment.items() if name not in LEAKS}
        environment |= {"HOME": home, "XDG_CONFIG_HOME": home, "http_proxy": self._aws.url}
        command = [self.command, *arguments]
        done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, timeout=300)
        assert code in (None, done.returncode), done.stdout + done.stderr
        return done.stdout

    def json(self, *arguments, code=0):
        return json.loads(self.toolstash(*arguments, "--json", code=code))

    def deploy(self, **context):
        self._aws.cdk("deploy", "--require-approval=never", folder=self.folder, **context)

    def deploy_starter(self, name, **context):
        self.toolstash("init", "--stack")
        self.deploy(name=name, **context)
        self.toolstash("login", "--stack", name)

    def add_own_app(self, python):
        shutil.copy(Path(__file__).with_name("shop_app.py"), self.folder / "app.py")
        (self.folder / "cdk.json").write_text(json.dumps({"app": f"{python} app.py"}))


def released_checkout(release):
    """Kept under build/, so that the dependencies of its layer are installed only once."""
    require_git_checkout()
    folder = ROOT / "build" / f"released-{release}"
    archive = subprocess.check_output(["git", "archive", RELEASES[release]], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder
