import os

import pytest

from structgen.engines.fingerprint import fingerprint

FILES = ["config.json", "tokenizer.json", "tokenizer.model", "chat_template.jinja", "model.safetensors"]


def download(cache, time):
    """A folder as the hub's cache lays it out."""
    folder = cache / "snapshots/revision"
    folder.mkdir(parents=True)
    (cache / "blobs").mkdir()
    for number, name in enumerate(FILES):
        blob = cache / f"blobs/{number}"
        blob.write_text("old")
        os.utime(blob, (time, time))
        (folder / name).symlink_to(blob)
        os.utime(folder / name, (time + 1, time + 1), follow_symlinks=False)
    return folder


@pytest.mark.parametrize("through_the_link", [True, False])
@pytest.mark.parametrize("name", FILES)
def test_an_edit_of_the_same_size_changes_it(tmp_path, name, through_the_link):
    folder = download(tmp_path, 1000)
    before = fingerprint(folder)
    if not through_the_link:
        (folder / name).unlink()
    (folder / name).write_text("new")
    assert fingerprint(folder) != before


def test_a_new_download_and_a_readme_do_not(tmp_path):
    first, second = download(tmp_path / "a", 1000), download(tmp_path / "b", 2000)
    (second / "README.md").write_text("A model.")
    assert fingerprint(first) == fingerprint(second)


def test_a_download_by_xet_is_the_same_model(tmp_path):
    plain, xet = download(tmp_path / "a", 1000), download(tmp_path / "b", 2000)
    blob, shared = (xet / "model.safetensors").resolve(), tmp_path / "blobs/9f/9f00"
    shared.parent.mkdir(parents=True)
    blob.rename(shared)
    blob.symlink_to(shared)
    assert fingerprint(xet) == fingerprint(plain)
