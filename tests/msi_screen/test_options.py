"""Commands that do the same kind of work take the same options."""

import pytest
import typer

from msi_screen.cli.commands import app

TRAINING = ["train slide", "train segmenter", "train ngs"]
TRAINING += ["study titration", "study recipes", "study search"]


def options_of(words):
    command = typer.main.get_command(app)
    for word in words.split():
        command = command.commands[word]
    return {name for option in command.params for name in option.opts}


@pytest.mark.parametrize(
    ("commands", "shared"),
    [
        (["run", "segment", "confirm"], "--workers --precision --scheduler --config"),
        (["confirm", "study depth"], "--model --encoding --precision --workers --reference"),
        (TRAINING, "--workers --config"),
    ],
)
def test_like_commands_share_their_options(commands, shared):
    lacking = {words: set(shared.split()) - options_of(words) for words in commands}
    assert lacking == {words: set() for words in commands}
