"""What users may call things."""

from typing import Annotated

from pydantic import AfterValidator, Field


def _checked(name: str) -> str:
    if not name.isprintable() or name != name.strip() or name in (".", "..") or "/" in name or "," in name:
        raise ValueError("a name has printable characters only, no / or comma, and no space at either end")
    return name


def plain_filename(filename: str) -> str:
    """Without folders, which some clients send, or control characters."""
    return "".join(filter(str.isprintable, filename.replace("\\", "/").rpartition("/")[2]))[-255:]


Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_checked)]
Filename = Annotated[str, AfterValidator(plain_filename)]
