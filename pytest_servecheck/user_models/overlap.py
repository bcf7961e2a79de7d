"""A host whose next models are loaded while the current one is checked."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.core.text import shorten
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.repository import stamps_of
from pytest_servecheck.harness.server import Server
from pytest_servecheck.user_models.catalog import Catalog, UserModel
from pytest_servecheck.user_models.causes import said_by
from pytest_servecheck.user_models.model_host import ModelHost
from pytest_servecheck.user_models.standby import Standby

# What a load says when another server has a port, a name, a lock or the memory that it needs.
_IS_TAKEN = re.compile(
    r"(?i)already in use|File exists|temporarily unavailable|\block(?:ed|file)?\b|No space left"
    r"|out of memory|cannot allocate|MemoryError"
)


class OverlappingHost(ModelHost):
    def __init__(self, catalog: Catalog, pool: Pool) -> None:
        super().__init__(catalog, pool)
        self.standby = Standby(pool, self._load_ahead)
        # The models whose turn is sure to come next, and how many may be loaded before it.
        self.upcoming: Sequence[UserModel] = ()
        self.most_ahead = 0
        # For the current check.
        self.warnings: list[str] = []
        # The models on the current server.
        self._up: set[str] = set()
        self._filled_for: Server | None = None
        self._failed_beside: dict[str, CheckFailed] = {}

    def loaded(self, model: UserModel) -> Server:
        __tracebackhide__ = True
        try:
            server = super().loaded(model)
        except CheckFailed as failure:
            if not self.standby.has_servers:
                self._failed_beside.pop(model.name, None)
                raise
            self._go_on_alone(model, failure)
            self.restart()
            return self.loaded(model)
        if earlier := self._failed_beside.pop(model.name, None):
            self._judge_passing_alone(earlier)
        if server is not self._filled_for and server.device == "cpu":
            self._filled_for = server
            self.standby.keep_only([each.name for each in self.upcoming])
            self.standby.fill(self._small_upcoming(), self._up, self.most_ahead)
        return server

    def clear(self) -> None:
        self.standby.clear()
        super().clear()

    def _turn_to(self, model: UserModel, keeper: Hashable) -> None:
        """Take the model's server from the standby, or make sure that it is not up there."""
        loading = self.standby.take(model.name)
        if loading and not (error := loading.exception()):
            self.standby.retire(self._up)
            self._take_over(loading.result(), model, keeper)
        elif loading and isinstance(error, CheckFailed):
            self._go_on_alone(model, error)
        self._up = {each.name for each in self.group(model)}
        self.standby.make_way(self._up)

    def _take_over(self, ahead: ModelHost, model: UserModel, keeper: Hashable) -> None:
        self._pool.take_over(ahead._pool, keeper)
        self._loaded_on, self._known[model.name] = ahead._loaded_on, ahead._known[model.name]
        self.loaded_beside_others |= ahead.load_seconds.keys() - self.load_seconds.keys()
        self.load_seconds = {**ahead.load_seconds, **self.load_seconds}
        self._moved |= ahead._moved
        self._hosted_elsewhere |= ahead._hosted_elsewhere

    def _load(self, server: Server, model: UserModel, wanted_by: UserModel) -> None:
        if self.standby.is_at_work and model.name not in self.load_seconds:
            self.loaded_beside_others.add(model.name)
        super()._load(server, model, wanted_by)

    def _go_on_alone(self, model: UserModel, failure: CheckFailed) -> None:
        self._failed_beside[model.name] = failure
        self.standby.clear()

    def _judge_passing_alone(self, earlier: CheckFailed) -> None:
        """The second try excuses only what our other servers can have caused."""
        __tracebackhide__ = True
        said = said_by(earlier) or earlier.observed
        if earlier.symptom != "hang" and not _IS_TAKEN.search(said):
            earlier.observed += (
                " It loaded at the second try. The first was beside other models, as it is not "
                "with --servecheck-lanes=0."
            )
            raise earlier
        self.warnings.append(
            "A load failed beside other models, and worked alone. Likely they share a port, a "
            f"name, a lock or the machine. It said: {shorten(' '.join(said.split()), 300)}"
        )

    def _small_upcoming(self) -> Iterator[tuple[str, list[str]]]:
        for model in () if self._kind.model_at_start else self.upcoming:
            group = self.group(model)
            # A check of the model will say why its files cannot be read.
            with suppress(BadInput, OSError):
                stamps = (stamps_of(each.files) for each in group if each.folder)
                if 2 * sum(s[0] for own in stamps for s in own.values()) < self.standby.largest:
                    yield model.name, [each.name for each in group]

    def _load_ahead(self, name: str, pool: Pool) -> ModelHost:
        ahead = ModelHost(self._catalog, pool)
        ahead._known = dict(self._known)
        model = ahead._known[name]
        if any(map(ahead.missing_imports, ahead.group(model))):
            raise NotRun(f"{name} lacks an import, which its own check will say.")
        ahead.loaded(model)
        return ahead
