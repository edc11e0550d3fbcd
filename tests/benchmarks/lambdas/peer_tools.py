"""The tools that both peers wrap."""

import json
import os

import urllib3

READS, WRITES = json.loads(os.environ["PEER_TOOLS"])
TABLE = os.environ["PEER_TABLE"]
TTL_SECONDS = 3600
_http = urllib3.PoolManager()


def run_tool(tool, account, person, arguments):
    headers = {"Account": account, "Person": person}
    return _http.request("POST", f"{os.environ['BACKEND']}/{tool}", json=arguments, headers=headers).json()
