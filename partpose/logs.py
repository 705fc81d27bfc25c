"""One line per event on stderr, as text or as JSON. Values are quoted, so that a user's text cannot forge a line."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

logger = logging.getLogger("partpose")


class Lines(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self.as_json:
            head = {"time": time, "level": record.levelname, "pid": record.process, "message": record.getMessage()}
            return json.dumps(head | fields, default=str)
        values = [f"{name}={json.dumps(value, default=str)}" for name, value in fields.items()]
        return " ".join([time, record.levelname, record.getMessage(), *values])


def configure(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Lines(log_format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logger.setLevel(logging.INFO)


def log(message: str, level: int = logging.INFO, *, traceback: bool = False, **fields: Any) -> None:
    logger.log(level, message, exc_info=traceback or None, extra={"fields": fields})
