"""This project's repository at 0.2.0, as real content for a Gitea."""

import subprocess

from tests.support.environments import ROOT

_RELEASE = "977fd07"


def git(*words):
    return subprocess.run(["git", *words], cwd=ROOT, check=True, capture_output=True, text=True).stdout


def push_project(gitea, user, token):
    """Returns the new repository's `OWNER/NAME`."""
    name = gitea.request("POST", "/user/repos", {"name": "project"}, token=token)["full_name"]
    git("push", f"{gitea.url.replace('//', f'//{user}:{token}@')}/{name}.git", f"{_RELEASE}:refs/heads/main")
    return name


def last_commits():
    return git("rev-list", "-100", _RELEASE).split()


def as_issue(commit):
    title, _, body = git("log", "-1", "--format=%B", commit).partition("\n")
    return {"title": title, "body": body}


def text_files():
    return [
        path for path in git("ls-tree", "-r", "--name-only", _RELEASE).split() if not path.endswith(".png")
    ]
