"""A scripted task on a real Gitea: label a repository's new issues, after a look at what each points to."""

import random
import re
from functools import partial

import urllib3

from tests.benchmarks import project
from tests.benchmarks.gain.tasks import Conversation, Task
from tests.support.upstream import Reply

_QUERIES = {
    "issueListLabels": "list the labels of a repository",
    "issueListIssues": "list the open issues of a repository",
    "issueGetIssue": "get an issue",
    "issueGetComments": "list the comments on an issue",
    "repoDownloadCommitDiffOrPatch": "get the diff of a commit",
    "repoGetRawFile": "read a file of a repository",
    "issueAddLabel": "add a label to an issue",
    "issueCreateComment": "comment on an issue",
}
_OVERVIEW = "[].{number: number, title: title, labels: labels[].name, comments: comments}"
_LABELS = ("bug", "feature", "question", "documentation")
# Powertools fails on a result that doesn't fit an item.
_LONGEST_DIFF = 100_000


def triage(repo, call):
    """The agent's part. It reads the whole of each result but a list of issues."""
    labels = call("issueListLabels", repo)
    listing = partial(call, "issueListIssues", repo | {"state": "open"}, select=_OVERVIEW)
    for listed in listing():
        if listed["labels"]:
            continue
        issue = repo | {"index": listed["number"]}
        body = call("issueGetIssue", issue)["body"]
        if listed["comments"]:
            call("issueGetComments", issue)
        if commit := re.search(r"Since (\w+)\.$", body):
            call("repoDownloadCommitDiffOrPatch", repo | {"sha": commit[1], "diffType": "diff"})
        if file := re.search(r"See `(.+)`\.$", body):
            call("repoGetRawFile", repo | {"filepath": file[1]})
        call("issueAddLabel", issue | {"labels": [labels[len(body) % len(labels)]["id"]]})
        if commit or file:
            call("issueCreateComment", issue | {"body": "I have read the code that this points to."})
            call("issueGetIssue", issue)
    listing()


class Triage(Task):
    queries = _QUERIES

    def __init__(self, gitea, server):
        """Contenders reach Gitea through `server`, which counts their requests."""
        self._gitea, self._http = gitea, urllib3.PoolManager(maxsize=4, retries=False)
        user, token = gitea.new_user()
        self._request = partial(gitea.request, token=token)
        self._origin = project.push_project(gitea, user, token)
        self._commits = project.last_commits()
        self._files = [path for path in project.text_files() if path.endswith((".py", ".md", ".js"))]
        server.on("/", self._relay)
        document = self._http.request("GET", gitea.swagger_url).json()
        super().__init__(server, document, f"{server.url}/api/v1", _QUERIES, token)
        owner, name = self._origin.split("/")
        self.warm_up = Conversation("warm-up", user, lambda call: call("issueListIssues", _repo(owner, name)))

    def conversations(self, seeds):
        """Each has a maintainer and a repository of its own."""
        return [Conversation("default", f"maintainer-{seed}", self._script(seed)) for seed in seeds]

    def declarations(self):
        issue, issues, reuse = "issue:{owner}/{repo}/{index}", "issues:{owner}/{repo}", {"ttl": 300}
        of_issue, common = (
            {"reuse": reuse, "reads": [issue]},
            "{owner: arguments.owner, repo: arguments.repo}",
        )
        rules = [
            {"tool": tool, "arguments": f"result[?{which}].{{index: number}}", "with": common}
            for tool, which in (
                ("issueGetIssue", "!labels"),
                ("issueGetComments", "!labels && comments > `0`"),
            )
        ]
        read_back = {"tool": "issueGetIssue", "arguments": "{index: arguments.index}", "with": common}
        return {
            "issueListIssues": {"reuse": reuse, "reads": [issues], "prefetch": rules},
            "issueGetIssue": of_issue,
            "issueGetComments": of_issue,
            "repoDownloadCommitDiffOrPatch": {"read_only": True},
            "issueAddLabel": {"writes": [issue, issues]},
            "issueCreateComment": {"writes": [issue, issues], "prefetch": [read_back]},
        }

    def truth(self, tool, arguments):
        return self.directly(tool, arguments, self._gitea.api)

    def _relay(self, request):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        reply = self._http.request(
            request.method,
            self._gitea.url + request.target,
            body=request.body,
            headers={name: value for name, value in headers.items() if value},
        )
        return Reply(reply.data, reply.status, {"Content-Type": reply.headers["Content-Type"]})

    def _script(self, seed):
        """Each time that it is played, it finds a new fork with the same issues."""
        chance = random.Random(seed)
        issues = [
            self._issue(commit, chance) for commit in chance.sample(self._commits, chance.randint(6, 16))
        ]
        return lambda call: triage(self._fork_with(issues), call)

    def _issue(self, commit, chance):
        """A third point to a commit, a third to a file. Half are labelled already, and half have comments."""
        issue, pointers = project.as_issue(commit), [f"See `{chance.choice(self._files)}`.", ""]
        if len(project.git("show", commit)) < _LONGEST_DIFF:
            pointers.append(f"Since {commit}.")
        issue["body"] += chance.choice(pointers)
        comments = [
            project.as_issue(each) for each in chance.sample(self._commits, chance.choice([0, 0, 1, 3]))
        ]
        return (
            issue,
            chance.sample(_LABELS, chance.randrange(2)),
            ["\n".join(each.values()) for each in comments],
        )

    def _fork_with(self, issues):
        owner = self._request("POST", "/orgs", {"username": f"team-{random.randbytes(4).hex()}"})["username"]
        name = self._request("POST", f"/repos/{self._origin}/forks", {"organization": owner})["name"]
        path = f"/repos/{owner}/{name}"
        self._request("PATCH", path, {"has_issues": True})
        ids = {
            label: self._request("POST", f"{path}/labels", {"name": label, "color": "#00aabb"})["id"]
            for label in _LABELS
        }
        for issue, labels, comments in issues:
            made = self._request("POST", f"{path}/issues", issue | {"labels": [ids[each] for each in labels]})
            for comment in comments:
                self._request("POST", f"{path}/issues/{made['number']}/comments", {"body": comment})
        return _repo(owner, name)


def _repo(owner, name):
    return {"owner": owner, "repo": name}
