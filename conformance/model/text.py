"""The user's text models. A rule that tensors have too keeps its id, and has its own check here."""

from __future__ import annotations

from itertools import chain

import numpy as np

from pytest_servecheck.conformance.model.support import judge_findings
from pytest_servecheck.conformance.support import expect
from pytest_servecheck.conformance.text_support import (
    CHUNK,
    COMPLETION,
    MODELS,
    OLLAMA,
    PARAMETERS,
    TEI,
    VLLM,
    is_honoured,
    text_rule,
)
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.text import counted
from pytest_servecheck.diagnosis.inspection import inspect_model
from pytest_servecheck.diagnosis.setup import setup_of
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.protocols.messages import Refused
from pytest_servecheck.protocols.text.embeddings import cosine
from pytest_servecheck.report.records import OUTPUTS
from pytest_servecheck.report.text_log import Exchange
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.recorder import Recorder
from pytest_servecheck.user_models.reference import ReferenceBroke
from pytest_servecheck.user_models.text.measures import (
    LARGEST_GAP_IN_A_BATCH,
    LEAST_COSINE,
    LEAST_COSINE_IN_A_BATCH,
    distance,
)
from pytest_servecheck.user_models.text.probes import AWKWARD_TEXTS, PLAIN_TEXTS, probes
from pytest_servecheck.user_models.text.recording import (
    ask_or_note_refusal,
    ask_together,
    describe,
    record,
)
from pytest_servecheck.user_models.text.reference import TextReference
from pytest_servecheck.user_models.text.run import TextRun, summary_of

# Words that differ only where a tokenizer that cannot read accents sees nothing.
_ACCENTED = ("crème", "über")


@text_rule("model.files", source=f"{OLLAMA}/8982; {VLLM}/9519")
def test_files_are_sound(text_run: TextRun, model: UserModel, check: Check) -> None:
    """The model's files are whole, and its template, BOS, stop tokens and pooling fit it."""
    if model.folder is None:
        raise NotRun("The model's files are not on this machine, so they were not read.")

    judge_findings(inspect_model(model.folder, setup_of(text_run.target)), check)


@text_rule("model.loads", source=MODELS)
def test_model_loads(text_run: TextRun, model: UserModel, check: Check) -> None:
    """The model loads, and the server lists it."""
    served = text_run.serve()

    listed = served.client.model_ready(served.model)
    if not listed.status.ok and text_run.target.how == "url":
        raise Unsupported("The server does not list its models.")
    if not listed:
        # A server may answer to any name, with whichever model it has.
        text_run.obstacle = f"The server does not list {model.name}."
    expect(listed, "not listed", f"The server does not list {served.model}.", listed.status)
    if seconds := text_run.load_seconds:
        check.notes.append(f"Loaded in {seconds:.1f} s.")


@text_rule("model.answers", source=COMPLETION)
def test_model_answers(text_run: TextRun, model: UserModel, version: str, check: Check) -> None:
    """The model answers each sample and our own requests, and not all of them alike."""
    ours = [_first_answer(text_run, each) for each in probes(text_run.task)]
    samples = refused = 0
    first_refused = None
    for sample in text_run.samples_to_send():
        samples += 1
        if ask_or_note_refusal(text_run, sample).refusal:
            refused, first_refused = refused + 1, first_refused or sample

    if first_refused:
        try:
            text_run.ask(first_refused)
        except Refused as failure:
            failure.extent = {"samples": refused / samples}
            failure.observed = failure.discreetly = (
                f"{refused:,} of {counted(samples, 'sample')} got an error, first "
                f"{first_refused.origin}."
            )
            raise
        raise CheckFailed("unsteady", f"{first_refused.origin} was refused, and then answered.")
    if all(distance(ours[0], each) < 1e-6 and each.answer == ours[0].answer for each in ours):
        observed = f"All {len(ours)} different requests got one answer."
        # A model that classifies may rightly say one word to all, though with other odds.
        expect(not (ours[0].steps or ours[0].embeddings), "one answer", observed, ours[0].answer)
        check.warnings.append(f"{observed} Its template may leave the question out.")
    if text_run.task == "embeddings":
        _warn_of_lost_accents(text_run, check)
    if any(sample.chosen for sample in model.settings.samples):
        check.warnings.append("Only the samples that --servecheck-request names were sent.")
    check.notes.append(f"Answered {counted(samples, 'sample')} and {len(ours)} requests of ours.")


@text_rule("model.streams", source=f"{CHUNK}; {VLLM}/28635")
def test_stream_equals_plain(text_run: TextRun, model: UserModel, version: str) -> None:
    """A text model's stream has the greedy answer that its plain reply has."""
    text_run.require("generation")
    judged = 0

    for request in text_run.few_requests(4):
        body = text_run.body_of(request)
        # The first answer fills the cache, which may move a near tie.
        if not text_run.complete(body).status.ok:
            continue
        answers = [text_run.complete({**body, "stream": n % 2 == 1}).require_ok() for n in range(4)]
        plain, streamed = ({summary_of(each) for each in answers[n::2]} for n in (0, 1))
        if len(plain) == len(streamed) == 1:
            judged += 1
            observed = (
                f"For {request.origin}, the plain reply is {plain}, and the stream {streamed}."
            )
            expect(plain == streamed, "other text", observed, answers[1].exchange)

    if not judged:
        raise NotRun("No greedy answer came twice, so a stream could not be held against one.")


@text_rule("model.stops", source=f"{PARAMETERS}; {VLLM}/3574")
def test_answer_stops_where_it_is_told(text_run: TextRun, model: UserModel, version: str) -> None:
    """A text model's answer keeps to `max_tokens`, and ends before a stop string from its text."""
    text_run.require("generation")

    for request in probes("generation"):
        body = text_run.body_of(request)
        whole = text_run.complete(body).require_ok()
        count = whole.usage.get("completion_tokens", 0)
        observed = f"The answer has {count} tokens, and max_tokens is {body['max_tokens']}."
        expect(count <= body["max_tokens"], "ignored", observed, whole.exchange)
        # Early, since the answer may go another way later.
        if len(stop := whole.text[4:10]) == 6 and stop.isascii():
            for stream in (False, True):
                answer = text_run.complete({**body, "stop": [stop], "stream": stream})
                if is_honoured(answer):
                    # If it went another way, it need never have met the stop string.
                    is_partial = len(answer.text) > 4 and whole.text[:10].startswith(answer.text)
                    is_cut = stop not in answer.text and not is_partial
                    observed = f"The answer {answer.text!r} goes into the stop string {stop!r}."
                    expect(is_cut, "stop string shown", observed, answer.exchange)
            return
    raise NotRun("The model gave no answer that is long enough to take a stop string from.")


@text_rule("model.batch-rows", source=f"{OLLAMA}/6187; {TEI}/642")
def test_batch_equals_alone(text_run: TextRun, model: UserModel, version: str) -> None:
    """Each text of a batch, among longer and shorter ones, has the embedding that it has alone."""
    text_run.require("embeddings")
    texts = {**PLAIN_TEXTS, **AWKWARD_TEXTS}

    alone = [text_run.ask(Exchange(origin="", request={"input": each})) for each in texts.values()]
    batch = text_run.ask(Exchange(origin="", request={"input": [*texts.values()]}))

    for name, own, vector in zip(texts, alone, batch.embeddings, strict=True):
        found = cosine(np.array(own.embeddings[0]), np.array(vector))
        observed = f"In a batch, the embedding of {name!r} has a cosine of {found:.3f} to its own."
        expect(found >= LEAST_COSINE_IN_A_BATCH, "wrong vector", observed)


@text_rule("model.concurrent", source=f"{OLLAMA}/6262; {VLLM}/28635")
def test_callers_get_their_own_answers(
    text_run: TextRun, model: UserModel, version: str, check: Check
) -> None:
    """Callers at the same time each get the answer that they get alone, but for rounding."""
    asked = (ask_or_note_refusal(text_run, each) for each in text_run.few_requests(8))
    alone = [each for each in asked if not each.refusal]

    for own, among in zip(alone, ask_together(text_run, alone), strict=True):
        counts = f"{among.prompt_tokens} prompt tokens, and {own.prompt_tokens} alone"
        observed = f"Among others, {own.origin} has {counts}."
        expect(own.prompt_tokens == among.prompt_tokens, "wrong count", observed)
        limit = 1 - LEAST_COSINE_IN_A_BATCH if own.embeddings else LARGEST_GAP_IN_A_BATCH
        others = {each.answer for each in alone} - {own.answer}
        is_own = distance(own, among) <= limit and (own.steps or among.answer not in others)
        observed = f"Among others, {own.origin} gets another answer than alone."
        evidence = f"alone     {own.answer}\namong     {among.answer}" * bool(own.answer)
        expect(is_own, "wrong answer", observed, evidence)
    if not any(each.steps or each.embeddings for each in alone):
        check.notes.append("With no logprobs, only counts and swapped answers would have shown.")


@text_rule("model.reference", source=f"{OLLAMA}/15609; {TEI}/642")
def test_model_agrees_with_the_reference(
    text_run: TextRun, model: UserModel, version: str, check: Check
) -> None:
    """The model's token counts, logprobs and embeddings are those of the user's reference."""
    if not (place := model.settings.reference):
        raise Unsupported("The model's settings name no reference.")
    reference = TextReference(place, text_run.task, model.settings.compare)
    judged, wrong, shown, symptoms = 0, 0, list[str](), dict[str, int]()

    for request in chain(probes(text_run.task), text_run.samples_to_send()):
        if (answer := ask_or_note_refusal(text_run, request)).refusal:
            continue
        try:
            faults = reference.faults_of(answer)
        except ReferenceBroke as error:
            observed = f"The reference broke on {request.origin}: {error}"
            raise CheckFailed("bad setting", observed) from None
        judged, wrong = judged + 1, wrong + bool(faults)
        symptoms |= {symptom: symptoms.get(symptom, 0) + 1 for symptom in faults}
        shown += [f"{request.origin}: {', and '.join(faults.values())}"] * bool(
            faults and wrong <= 8
        )

    if wrong:
        observed = f"{wrong:,} of {counted(judged, 'answer')} differ from the reference."
        part = "tokenisation" if text_run.task == "embeddings" else "template or tokenisation"
        cause = f"Likely: the server's {part} is not the model's." * ("wrong count" in symptoms)
        failure = CheckFailed(
            next(iter(symptoms)), observed, cause=cause, evidence="\n".join(shown)
        )
        failure.extent = {symptom: count / judged for symptom, count in symptoms.items()}
        failure.discreetly = observed
        raise failure
    check.notes.append(f"{counted(judged, 'answer')} agree with the reference.")


@text_rule(OUTPUTS, source=f"{OLLAMA}/15609")
def test_model_answers_the_saved_requests(
    text_run: TextRun, model: UserModel, version: str, check: Check, recorder: Recorder
) -> None:
    """The model answers the saved requests; in a gate, as the baseline did."""
    check.recording = describe(text_run)

    record(text_run, recorder, check.recording)

    check.notes.append("Recorded requests, with their answers and their noise, for a gate.")


def _first_answer(run: TextRun, request: Exchange) -> Exchange:
    __tracebackhide__ = True
    try:
        return run.ask(request)
    except Refused as refusal:
        if not run.has_answered:
            run.obstacle = f"{run.model.name} answered no request; model.answers says why."
            other = "generation" if run.task == "embeddings" else "embeddings"
            refusal.fix = f'If the model is for {other}, give its settings task = "{other}".'
        raise


def _warn_of_lost_accents(run: TextRun, check: Check) -> None:
    """Only a warning, since a model's own vocabulary may lack these letters."""
    one, other = run.embed({"input": list(_ACCENTED)}).require_ok().vectors
    if cosine(one, other) > LEAST_COSINE:
        check.warnings.append(
            f"{_ACCENTED[0]!r} and {_ACCENTED[1]!r} have one embedding. Likely: the server's "
            "tokenisation loses words with accents. A 'reference' would show it."
        )
