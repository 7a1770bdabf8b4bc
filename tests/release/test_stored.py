"""The files in format-1/ and in release/ are real releases' records. Never write them anew."""

import json
from pathlib import Path

import pytest

from wheelbuild.records.codec import encode_record
from wheelbuild.records.release import Builds, Inventories, ReleaseRecord, Validations, read_stored

FOLDERS = [
    Path(__file__).with_name("format-1"),
    *sorted(Path(__file__).parents[2].glob("release/*")),
]


def leaves(value, path=()):
    items = value.items() if isinstance(value, dict) else None
    if isinstance(value, list):
        items = enumerate(value)
    if items is None:
        return {(path, value)}
    return {leaf for key, item in items for leaf in leaves(item, (*path, key))}


@pytest.mark.parametrize("model", [ReleaseRecord, Builds, Inventories, Validations])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_stored_records_open_whole(folder, model):
    stored = leaves(json.loads((folder / model.FILE).read_bytes()))
    assert stored <= leaves(json.loads(encode_record(read_stored(folder, model))))
