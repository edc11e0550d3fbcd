"""The rule that tells a write from a read by its name and description."""

import pytest

from tests.support.environments import ROOT
from toolstash.definitions.effects import changes_by_itself, only_acknowledges, says_it_writes
from toolstash.importers.documents import parse_document
from toolstash.importers.openapi import Whereabouts, offer_of_document

DOCUMENTS = ROOT.parent / "shared" / "openapi"
# Model-labelled, from each operation's name and description. Every other GET or HEAD is a read.
GETS_THAT_WRITE = {
    "petstore.yaml": "loginUser logoutUser",
    "netlify.yaml": "",
    "discord.json": "",
    # Each call moves a cursor that the server keeps.
    "intercom.yaml": "scrollOverAllCompanies",
    "slack.json": """apps_permissions_request apps_permissions_users_request apps_uninstall auth_revoke
        dialog_open files_remote_share oauth_access oauth_token oauth_v2_access rtm_connect views_open
        views_publish views_push views_update workflows_stepCompleted workflows_stepFailed
        workflows_updateStep""",
}
WRITES = """setStatus markAsRead clearHistory saveSearch SET_STATUS set-status users.setStatus issueMarkAsRead
    history_clear search_save setStatusUsingGET printList runQuery getOrCreateCart fetch_and_lock checkIn
    log_out openDoor views_open get_user_delete"""
READS = """getPostUpdate getMergeBase getLastLogin readReplicaSet listUpdates issueListBlocks open_issues
    settings team_accessLogs getWorkflowRun checkStock 天気"""


def test_in_real_documents_no_write_counts_as_a_read_and_the_manual_counts_the_missed_reads():
    if not DOCUMENTS.exists():
        pytest.skip("needs the documents in ../shared/openapi")
    reads, missed = 0, 0
    for name, labelled in GETS_THAT_WRITE.items():
        document = parse_document((DOCUMENTS / name).read_bytes())
        operations = offer_of_document(document, "api", Whereabouts()).entries
        gets = {each.name for each in operations if each.claims_read_only}
        taken_as_reads, writes = {each.name for each in operations if each.is_read}, set(labelled.split())
        assert writes <= gets
        assert taken_as_reads <= gets - writes
        reads += len(gets - writes)
        missed += len(gets - writes - taken_as_reads)
    manual = " ".join((ROOT / "docs" / "importing.md").read_text().split())
    assert f"takes {missed} of the {reads} that only read for writes" in manual


@pytest.mark.parametrize("name", WRITES.split())
def test_names_that_say_write(name):
    assert says_it_writes(name)


@pytest.mark.parametrize("name", READS.split())
def test_names_that_do_not(name):
    assert not says_it_writes(name)


@pytest.mark.parametrize(
    ("description", "writes"),
    [
        ("Prints a label", True),
        ("Run jobs", True),
        ("Applies discounts", True),
        ("Deprecated. [Beta] **Permanently deletes** orders", True),
        ("This endpoint will send mail.", True),
        ("Use this tool to start builds", True),
        ("Allows you to cancel orders", True),
        ("Feeds the cat", True),
        ("Gets the next job and locks it", True),
        ("Fetch and lock tasks", True),
        ("Returns a post. To change it, call updatePost.", False),
        ("Get the status\n\nSets are sorted by name.", False),
        ("Lists posts and updates", False),
        ("This endpoint returns the run of a job", False),
        ("Weather by city", False),
        ("", False),
    ],
)
def test_the_first_sentence_of_a_description_counts_too(description, writes):
    assert says_it_writes("getIt", description) == writes


def test_what_changes_by_itself():
    momentary = """get_current_time getServerTime time now get_date randomQuote roll_dice uuid4 new_uuid
        get_next_ticket_id getNonce"""
    lasting = "convert_time get_time_entries getCurrentUser get_user_by_uuid get_local_time_zone"
    assert [name for name in f"{momentary} {lasting}".split() if changes_by_itself(name)] == momentary.split()


def test_what_only_acknowledges():
    acknowledgements = [
        *(None, "", "OK", "Message sent.", "[{'affected_rows': 1}]", [{"affected_rows": 1}]),
        *({"ok": 1}, {"status": 200, "message": "Saved"}, {"success": True, "data": None}),
    ]
    answers = [0, [], "sunny", {"result": 5}, {"status": "shipped"}, {"ok": True, "user": "ann"}]
    assert list(filter(only_acknowledges, acknowledgements + answers)) == acknowledgements
