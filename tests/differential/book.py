"""The tool under test: an address book that notices every difference in what it is sent."""

import json
from copy import deepcopy

READS = ("get_contact", "search_contacts", "read_profile")
WRITES = ("update_contact", "set_status", "add_note")
LOCKED = "Database error: database is locked"


def exactly(value):
    """Text that tells `2.0` from `2`, `true` from `1`, and one order of keys from another."""
    return json.dumps(value)


class AddressBook:
    def __init__(self, owner):
        self.contacts = {
            id: {"id": id, "city": f"{owner} town", "vip": True, "priority": priority, "age": age}
            for id, priority, age in (("a", 3, 20), ("b", 2, 60), ("c", 1, 40))
        }
        self.received = []
        self._unlocked = set()

    def call(self, tool, arguments):
        # The order of top-level arguments is the one thing that may change on the way.
        self.received.append((tool, exactly(sorted(arguments.items()))))
        return deepcopy(getattr(self, tool)(**deepcopy(arguments)))

    def get_contact(self, id):
        """It fails once for each contact, and says so only in words."""
        if id not in self._unlocked:
            self._unlocked.add(id)
            return LOCKED
        return self.contacts[id]

    def search_contacts(self, sort, options=None):
        rows = sorted(self.contacts.values(), key=lambda row: [row[name] * sort[name] for name in sort])
        return {"rows": rows, "options": options}

    def read_profile(self, id):
        text = "\n".join(f"{name} = {value!r}" for name, value in self.contacts[id].items())
        return {"text": text, "about": {"id": id, "characters": len(text)}}

    def update_contact(self, id, changes):
        """A field that is left out stays, and one that is null is cleared."""
        self.contacts[id] |= changes
        return self.contacts[id]

    def set_status(self, id, status):
        self.contacts[id]["status"] = status
        return {"ok": True}

    def add_note(self, id, note):
        self.contacts[id].setdefault("notes", []).append(note)
        return {"ok": True}
