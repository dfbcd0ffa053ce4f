"""The first format had no targets for the whole node, only one for each card."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from harness import REPOSITORY, config

FOLDER = REPOSITORY / "tests/fixtures/format-1"


def checksum(text):
    state = 2166136261
    for byte in text.encode():
        state = (state ^ byte) * 16777619 % 2**32
    return state


def give_every_card_the_target(path):
    """As that format's `config set` without --gpus did."""
    with closing(sqlite3.connect(path)) as db, db:
        where = "WHERE collection = 'settings' AND key = 'targets'"
        stored = json.loads(db.execute(f"SELECT body FROM documents {where}").fetchone()[0])
        [entry] = stored["entries"]
        cards = db.execute("SELECT key FROM documents WHERE collection = 'cards'")
        stored["entries"] = [entry | {"uuid": uuid} for [uuid] in cards]
        body = json.dumps(stored)
        db.execute(f"UPDATE documents SET body = ?, checksum = ? {where}", (body, checksum(body)))


@pytest.mark.parametrize("every_card", [True, False])
def test_only_a_target_that_named_every_gpu_becomes_the_nodes(make_node, every_card):
    node = make_node("--capture", FOLDER / "cards.xml")
    store = shutil.copy(FOLDER / "gpukeel.db", node.directory / "state")
    if every_card:
        give_every_card_the_target(store)
    node.start().stop()
    node.sim("fault", "swap", "--gpu", 0)
    node.sim("reboot")
    node.start()
    gpus = config(node, "enforce") and config(node, "get")["gpus"]
    found = [gpu["settings"]["power-limit"]["target"] for gpu in gpus]
    assert found == ["250 W" if every_card else None] * 2
