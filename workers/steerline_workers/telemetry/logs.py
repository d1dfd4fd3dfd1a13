"""One line of JSON, or of text, for each record. Whatever is in `extra` becomes a field."""

import json
import logging
import traceback
from datetime import UTC, datetime

from steerline_workers.config import TelemetryConfig

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_PACKAGES = "steerline_evaluators", "steerline_server", "steerline_workers"


def configure(service: str, config: TelemetryConfig) -> None:
    """Does nothing in a program that has set up its own logging."""
    if logging.root.handlers:
        return
    # No line shows these, and finding them costs every call. The logging HOWTO names the switches.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(service, config))
    level = logging.getLevelNamesMapping()[config.log_level.upper()]
    # Below warnings, libraries log their arguments, and so prompts and passwords.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(level)


class _Formatter(logging.Formatter):
    def __init__(self, service: str, config: TelemetryConfig) -> None:
        super().__init__()
        self._service = service
        self._config = config

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        extra = {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
        error = record.exc_info[1] if record.exc_info else None
        trace = self._trace(error) if error else ""
        if self._config.log_format == "text":
            fields = (f"{name}={json.dumps(value, default=str)}" for name, value in extra.items())
            line = " ".join([time, record.levelname, f"{self._service}:", record.getMessage()])
            return " ".join([line, *fields]) + (trace and f"\n{trace}")
        head = {"time": time, "level": record.levelname.lower(), "service": self._service}
        tail = {"exception": trace} if trace else {}
        return json.dumps(head | {"message": record.getMessage()} | extra | tail, default=str)

    def _trace(self, error: BaseException) -> str:
        if self._config.log_prompts:
            return "".join(traceback.format_exception(error)).rstrip()
        # An exception's message often quotes the text that it failed on.
        frames = "".join(traceback.format_tb(error.__traceback__))
        return f"Traceback (most recent call last):\n{frames}{type(error).__name__}"
