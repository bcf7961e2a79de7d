"""Send a model every request of its samples, once, and keep the answers on disk."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.report.answer_log import AnswerLog, LoggedAnswer, request_key
from pytest_servecheck.report.request_records import ByRequest
from pytest_servecheck.user_models.calls import Answer, Refusal
from pytest_servecheck.user_models.causes import CRASH, server_fault
from pytest_servecheck.user_models.inputs import Example, digest
from pytest_servecheck.user_models.measures import glimpse
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.request_changes import RequestChanges
from pytest_servecheck.user_models.samples import SampleRequest, stream_sample
from pytest_servecheck.user_models.signature import bad_setting
from pytest_servecheck.user_models.suspicions import suspicions
from pytest_servecheck.user_models.tally import SAMPLES


@dataclass(frozen=True)
class Replayed:
    example: Example
    # It has no response if the request was refused.
    answer: Answer
    logged: LoggedAnswer


class Traffic:
    """Of one version of a model. It outlasts a restart of the server."""

    def __init__(self, run: ModelRun, file: Path) -> None:
        self._settings, self._signature = run.settings, run.signature
        self._file = file
        self.log = AnswerLog(file, is_new=True)
        self.count = 0
        self.has_expected = False
        # For each way in which an answer can look wrong by itself, the first that does.
        self.suspects: dict[object, Answer] = {}
        self._refusals = RequestChanges("answers", run.settings)
        self._first_refusal: CheckFailed | None = None
        # Why the requests were not all sent. None until that was tried.
        self._obstacle: str | None = None

    def replay(self, run: ModelRun) -> None:
        """The first call sends the requests, and gets the failure that ends that early."""
        __tracebackhide__ = True
        if self._obstacle:
            raise NotRun(self._obstacle)
        if self._obstacle is None:
            self._obstacle = (
                f"The samples of {run.model.name} were not all sent. An earlier check says why."
            )
            # All of them first, so that a bad line does not wait for those before it to be sent.
            self._survey()
            self._send_all(run)
            self._obstacle = ""

    @property
    def refused(self) -> ByRequest:
        return self._refusals.summary()

    def take_refusal(self) -> CheckFailed | None:
        """Only once, so that one check fails for it."""
        failure, self._first_refusal = self._first_refusal, None
        return failure

    def __iter__(self) -> Iterator[Replayed]:
        """Each request with its answer. Both are read from disk."""
        for both, logged in zip_longest(self._requests(), self.log):
            if not (both and logged and request_key(both[1].inputs) == logged.key):
                raise bad_setting("A sample's file changed during the run.", "Give it a copy.")
            label, request = both
            answer = Answer(request.inputs, logged.responses, f"sent      {logged.shown}")
            yield Replayed(Example(label, request.inputs, request.expected), answer, logged)

    def discard(self) -> None:
        self.log.close()
        self._file.unlink(missing_ok=True)

    def _requests(self) -> Iterator[tuple[str, SampleRequest]]:
        for number, sample in enumerate(self._settings.samples, start=1):
            for each in stream_sample(sample, self._signature, self._settings.parameters):
                yield ", ".join(filter(None, [f"sample {number}", each.place])), each

    def _survey(self) -> None:
        unmet = {origin for sample in self._settings.samples for origin in sample.chosen}
        for _, request in self._requests():
            self.count += 1
            self.has_expected |= bool(request.expected)
            unmet.discard(request.origin)
        for origin in sorted(unmet):
            failure = bad_setting(
                f"--servecheck-request names {origin!r}, which is not among the model's samples.",
                "Use the Repeat line as it is, with the files that the run had.",
            )
            failure.discreetly = failure.observed
            raise failure

    def _send_all(self, run: ModelRun) -> None:
        __tracebackhide__ = True
        sent = {example.label: answer for example, answer in run.answered if not example.recipe}
        counted_already = {"".join(map(digest, each.responses)) for each in sent.values()}
        tally = run.host.tally
        tally.work.expect(requests=max(self.count - len(sent), 0))
        with tally.of_kind(SAMPLES), tally.without_answers():
            for label, request in self._requests():
                key, shown = request_key(request.inputs), glimpse(request.inputs)
                answer = sent.get(label) or self._send(run, request)
                if isinstance(answer, Answer):
                    logged = LoggedAnswer(key, request.origin, "", answer.responses, shown)
                    found = suspicions(answer, self._signature, self._settings)
                    for suspicion in found if label not in sent else ():
                        exchange = f"{request.origin}\nsent      {shown}"
                        self.suspects.setdefault(suspicion, replace(answer, exchange=exchange))
                else:
                    logged = LoggedAnswer(key, request.origin, answer.symptom, [], shown)
                    self._first_refusal = self._first_refusal or answer
                self.log.add(logged)
                self._refusals.add(None, logged)
        if self.count:
            tally.new_answers += max(self.log.count_different() - len(counted_already), 0)

    def _send(self, run: ModelRun, request: SampleRequest) -> Answer | CheckFailed:
        """A request that is refused is one finding. One that ends the server ends the replay."""
        __tracebackhide__ = True
        try:
            answer = run.call(request.inputs, describes=False)
        except CheckFailed as failure:
            if isinstance(failure, Refusal) and server_fault(failure.said) != CRASH:
                return failure
            failure.observed = f"For {request.origin}: {failure.observed}"
            failure.discreetly = f"{request.origin} got {failure.symptom}."
            raise
        return answer if answer.responses else CheckFailed("no response", "")
