"""Of such a server nothing is known, so its models get the checks that hold for all."""

from __future__ import annotations

from pytest_servecheck.servers.text.inspector import TextInspector


class OpenAiStyleInspector(TextInspector):
    pass
