import datetime
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from msi_core.errors import InputError
from msi_core.records import Record
from msi_core.settings import ModelName, SettingsPath, load_settings


class Inner(Record):
    learning_rate: float = 1.0
    shuffle: bool = True


class Outer(Record):
    capacity: int = 1
    loci: SettingsPath | None = None
    model: ModelName = "starter"
    sites: tuple[str, ...] = ()
    since: float | datetime.date | None = None
    loop: Inner = Inner()


def settings(folder, text, **overrides):
    (folder / "s.yaml").write_text(text, encoding="utf-8")
    return load_settings(Outer, folder / "s.yaml", **overrides)


def test_options_overrule_the_file_and_paths_are_relative_to_it(tmp_path):
    read = settings(tmp_path, "capacity: 2\nloci: a\\b\nloop: {learning_rate: 1e-6}", capacity=3)
    assert read == Outer(capacity=3, loci=tmp_path / "a/b", loop=Inner(learning_rate=1e-6))


def test_settings_copied_from_a_web_page_read_as_they_show(tmp_path):
    text = "capacity:\u00a02\nmodel: ours\u200b\nloop:\n\u00a0\u00a0shuffle: no"
    assert settings(tmp_path, text) == Outer(capacity=2, model="ours", loop=Inner(shuffle=False))


def test_values_are_read_by_their_field_and_not_by_their_looks(tmp_path):
    text = "capacity: 010\nsites: [NO, 007, 1:30]\nsince: 2022-07-01\nloop: {<<: {shuffle: no}}"
    assert settings(tmp_path, text) == Outer(
        capacity=10,
        sites=("NO", "007", "1:30"),
        since=datetime.date(2022, 7, 1),
        loop=Inner(shuffle=False),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("capacty: 2", "did you mean 'capacity'"),
        ("learning_rate: 2", "did you mean 'loop.learning_rate'"),
        ("loop: {Learning rate: 2}", "did you mean 'loop.learning_rate'"),
        ("loop: {capacty: 2}", "did you mean 'capacity'"),
        ("loop.shuffle: true", "indented under 'loop:'"),
        ("capacity: 2\ncapacity: 3", "line 2: 'capacity' is given twice"),
        ("loop: {shuffle: true, shuffle: false}", "given twice"),
        ("capacity: many\nloop: 3", "has 2 faults"),
        ("capacity: no", "capacity: .*integer"),
        ("loop: {learning_rate: false}", "loop.learning_rate takes a number"),
        ("model:", "model: .*string"),
        ("loop:\n  learning_rate:", "loop.learning_rate: it has no value"),
        ("loop:\n\tshuffle: no", "line 2: it has a tab"),
        ("loci: 2023", "put 2023 in quotation marks"),
        ("since: 2022-13-45", "since"),
        ("- 1", "key: value"),
        ('model: "\\UFFFFFFFF"', "not valid YAML"),
        ("a: [", "not valid YAML"),
        ("capacity: !!int x", "tags are not read"),
        ("capacity: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_bad_settings(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        settings(tmp_path, text)


def test_only_the_unknown_keys_that_are_shown_get_a_suggestion(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("msi_core.settings._suggest", lambda key, _: asked.append(key) or key)
    with pytest.raises(InputError, match=r"(?s)has 300 faults.*and 250 more"):
        settings(tmp_path, "".join(f"k{number}: 1\n" for number in range(300)))
    assert len(asked) == 50


KEYS = st.sampled_from([*Outer.model_fields, "<<", "1", "[a]", "~", "? {}", "*a "])
PIECES = [
    "[",
    "]",
    "{",
    "}",
    ": ",
    "&a ",
    "*a",
    "<<",
    "~x",
    '"\\0"',
    '"\\ud800"',
    "1e999",
    "x" * 300,
]
VALUES = st.lists(
    st.sampled_from(PIECES) | st.text("'#|-!%\n\t\x07 é0", max_size=2), max_size=3
).map("".join)


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_file_is_read_or_refused(tmp_path_factory, values):
    text = "\n".join(f"{key}: {value}" for key, value in values.items())
    with suppress(InputError):
        assert isinstance(settings(tmp_path_factory.getbasetemp(), text), Outer)
