"""Text that is being written. A thread reads each stream, so it outlasts a rerun of the page."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing

from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from steerline import Client, SteerlineError
from steerline.findings import findings_in_words
from steerline.v1.generation_pb2 import FINISH_REASON_END, FINISH_REASON_STOP, GenerateResponse
from steerline_dashboard.playground.setting import Setting
from steerline_dashboard.ui import text

_FRAME_SECONDS = 0.08
# A stream that no page has drawn for this long has lost its reader, and is cancelled.
_ABANDONED_SECONDS = 10
_ENDINGS = {FINISH_REASON_END: "ended by the model", FINISH_REASON_STOP: "at a stop string"}


class Stream:
    def __init__(self, client: Client, setting: Setting) -> None:
        self.setting = setting
        self.text = ""
        self.result: GenerateResponse | None = None
        self.error = ""
        self._cancelled = False
        self._started = self._drawn = time.monotonic()
        self._reader = threading.Thread(target=self._read, args=(client,), daemon=True)
        self._reader.start()

    @property
    def is_running(self) -> bool:
        return self._reader.is_alive() and not self._cancelled

    def cancel(self) -> None:
        """The gateway hears of it when the next piece arrives."""
        self._cancelled = True

    def html(self, is_stale: bool) -> Markup:
        self._drawn = time.monotonic()
        if self.error:
            return text.notice_html(text.sentence(self.error), "error")
        stale = text.badge("settings changed since", "warning") if is_stale else ""
        html = Markup('<div class="sl-output">{}</div><div class="sl-footnotes">{}</div>')
        return html.format(text.literal(self.text), text.joined(text.muted(self._status()), stale))

    def _status(self) -> str:
        if not (result := self.result):
            elapsed = time.monotonic() - self._started
            return f"writing, {elapsed:.1f} s" if self.is_running else "stopped"
        facts = [
            text.counted(result.generated_tokens, "token"),
            f"{result.compute_time.ToMilliseconds() / 1000:.1f} s",
            f"seed {result.seed}",
            _ENDINGS.get(result.outputs[0].finish_reason),
            *findings_in_words(result.outputs[0]),
        ]
        return " · ".join(filter(None, facts))

    def _read(self, client: Client) -> None:
        prompt, options = self.setting.arguments()
        try:
            with closing(client.stream(prompt, **options)) as updates:
                for update in updates:
                    if self._cancelled or time.monotonic() - self._drawn > _ABANDONED_SECONDS:
                        return
                    self.text += "".join(piece.text for piece in update.pieces)
                    if update.HasField("result"):
                        self.result = update.result
        except SteerlineError as error:
            self.error = error.message


def follow(shown: Sequence[tuple[DeltaGenerator, Stream, bool]]) -> None:
    """Redraws each stream in its place until all have ended. The flag says that it is stale."""
    while shown:
        running = [each for each in shown if each[1].is_running]
        for place, stream, is_stale in shown:
            place.html(stream.html(is_stale))
        if shown := running:
            time.sleep(_FRAME_SECONDS)
