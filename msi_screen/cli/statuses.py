"""The program's exit statuses, other than 0."""

SOME_INPUT_FAILED = 1
REFUSED = 2
INTERRUPTED = 130
