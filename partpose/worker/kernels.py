"""Where compiled kernels are kept."""

import hashlib
import os
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def source_version() -> str:
    """Changes with any code that a kernel or the warm-up is made from."""
    sources = sorted([*(PACKAGE / "services").rglob("*.py"), *(PACKAGE / "worker").glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


def choose_cache() -> None:
    """Give each release a cache of its own. Call it before numba is imported.

    numba does not notice a change to a kernel that another file calls, so an upgrade would run a mix of old and new
    code. In a checkout, where sources change by the minute, the Makefile drops the cache instead.
    """
    if not (PACKAGE.parent / "Makefile").exists():
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        os.environ["NUMBA_CACHE_DIR"] = str(
            Path(os.environ.get("NUMBA_CACHE_DIR") or home, "partpose", source_version())
        )
