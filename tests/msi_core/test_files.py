import os

import pytest

from msi_core.atomic import atomic_file, atomic_folder
from msi_core.errors import InputError
from msi_core.fingerprint import fingerprint_file


def test_an_interrupted_write_leaves_what_was_there(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "file") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"file": "old"}


def test_a_folder_with_files_is_not_replaced(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="already exists"), atomic_folder(tmp_path):
        pass


def test_a_fingerprint_follows_content_and_not_name(tmp_path):
    def of(name, content):
        (tmp_path / name).write_bytes(content)
        return fingerprint_file(tmp_path / name)

    content = bytes(3_000_000)
    assert of("a", content) == of("b", content)
    changed = (content + b"\0", b"x" + content[1:], content[:-1] + b"x")
    middle = content[:1_000_000] + b"x" * 200_000 + content[1_200_000:]
    assert len({of("a", version) for version in (content, *changed, middle)}) == 5


def test_blank_pictures_that_differ_between_the_samples_have_different_fingerprints(tmp_path):
    blank = bytearray(bytes([245, 240, 250]) * 2_000_000)
    (tmp_path / "a").write_bytes(blank)
    blank[200_000] = 0
    (tmp_path / "b").write_bytes(blank)
    assert fingerprint_file(tmp_path / "a") != fingerprint_file(tmp_path / "b")


def test_a_pipe_is_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Not a regular file"):
        fingerprint_file(tmp_path / "pipe")
