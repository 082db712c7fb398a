"""The base of every setting and stored result."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Parsed once, then frozen. An unknown key is an error, so a typo cannot pass unseen."""

    # Validators are built on first use: most commands need few of the records they import.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
