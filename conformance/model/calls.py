"""The user's model answers however it is called, and survives what it cannot answer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from pytest_servecheck.conformance.model.support import CONFIGURATION, ISSUES
from pytest_servecheck.conformance.support import REST, expect, rule
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.tensors import FLOATS, Tensors, datatype_of
from pytest_servecheck.core.text import is_utf8
from pytest_servecheck.diagnosis.explanation import cause_and_fix
from pytest_servecheck.diagnosis.setup import setup_of
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.search import Search
from pytest_servecheck.protocols.client import Transport, can_carry
from pytest_servecheck.user_models.calls import Answer, Refusal
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.differences import assert_same_parameters
from pytest_servecheck.user_models.edges import EdgeInputs, EdgeProbe
from pytest_servecheck.user_models.failures import Failures
from pytest_servecheck.user_models.inputs import row_of, size_of
from pytest_servecheck.user_models.large_json import MOST_BYTES, json_request, json_size
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.texts import ACCENTED

_LARGEST_JSON = 2**22
_DRAWS = 30
_MOST_TEXTS = 6


@rule("model.transports", source="https://github.com/kserve/kserve/issues/6204", risk="none")
def test_transports_agree(runs: ModelRuns, model: UserModel, version: str, check: Check) -> None:
    """HTTP and gRPC give the same answer, in each encoding that can carry it."""
    run = runs.of(model, version)
    if run.signature.decoupled:
        raise Unsupported("A decoupled model answers on a gRPC stream only.")
    tensors = [run.example.inputs, *run.answer.responses]
    encodings: list[Transport] = ["http-json"]
    encodings += ["grpc-raw", "grpc-typed"] if run.roomiest else []
    usual = run.caller.server.client().transport
    if not all(can_carry(usual, datatype_of(array)) for each in tensors for array in each.values()):
        raise Unsupported(f"{usual} cannot carry the model's datatypes, so gRPC is its one way.")
    if usual == "http-json" and _has_binary(run.example.inputs):
        usual = "grpc-raw"
    first = "binary HTTP" if usual == "http-binary" else usual
    others = [each for each in encodings if each != usual]

    firsts = [run.answer, *run.varied.with_known_words[:_MOST_TEXTS]]
    firsts += [answer for variant, answer in run.varied.answers if ACCENTED in variant.text]
    answers: dict[Transport, list[tuple[Answer, Answer]]] = {}
    refused: dict[Transport, CheckFailed] = {}
    with Failures() as failures:
        for transport in (way for way in others if all(_carries_quickly(way, t) for t in tensors)):
            try:
                answers[transport] = [
                    (run.call(each.inputs, transport=transport), each)
                    for each in firsts
                    if all(_carries_quickly(transport, t) for t in (each.inputs, *each.responses))
                ]
            except Refusal as refusal:
                refused[transport] = refusal
        for transport, failure in refused.items():
            fails = f"What {first} answers fails over {', '.join(refused)}."
            with failures.part(f"over {transport}"), _introduced(fails), _blaming_the_encoding(run):
                raise failure
        names = run.steady_outputs(check.notes)
        # Such as a time, which differs in every reply.
        steady = dict(run.answer.parameters.items() & run.repeats[0][0].parameters.items())
        for transport, pairs in answers.items():
            disagree = f"{transport} and {first} disagree."
            with (
                failures.part(f"over {transport}"),
                _introduced(disagree),
                _blaming_the_encoding(run),
            ):
                run.assert_all_same(pairs, names, "same")
                given = pairs[0][0].parameters
                assert_same_parameters(given, {k: v for k, v in steady.items() if k in given})
                if lost := ", ".join(sorted(steady.keys() - given.keys())):
                    check.warnings.append(
                        f"Over {transport}, the reply lacks the parameter {lost}."
                    )
    _warn_if_order_matters(run, names, check)
    if not run.roomiest:
        raise NotRun("The server's gRPC address is not known. Give it in the 'grpc' setting.")
    check.notes.append(f"Compared with {first}: {', '.join(answers)}.")


@rule("model.each-output", source=f"{REST}#request-output", risk="none")
def test_each_output_alone(runs: ModelRuns, model: UserModel, version: str, check: Check) -> None:
    """Each output can be asked for alone, and is the same as among the others."""
    run = runs.of(model, version)
    if not run.outputs:
        raise run.nothing_left()
    steady: list[str] = []
    with suppress(NotRun, Unsupported):
        steady = run.steady_outputs([])

    fix = "Compute each output in one way, whichever others are asked for."
    with Failures() as failures:
        for name in run.outputs:
            with (
                failures.part(f"with {name} alone"),
                _introduced(f"Only {name} was asked for.", fix),
            ):
                _assert_given_alone(run, name, is_steady=name in steady)
    if unsteady := [name for name in run.outputs if name not in steady]:
        check.notes.append(f"Present, and not compared: {', '.join(unsteady)}.")


@rule(
    "model.largest-request",
    source=f"{CONFIGURATION}#maximum-batch-size",
)
def test_largest_request(runs: ModelRuns, model: UserModel, version: str, check: Check) -> None:
    """The largest request that the model declares is accepted over HTTP and gRPC. A limit that
    only JSON meets gets a warning.
    """
    run = runs.of(model, version)
    signature = run.signature
    row = row_of(run.example.inputs, 0) if signature.max_batch else run.example.inputs
    inputs = run.inputs.largest(row)
    size = size_of(inputs)
    extra_s = run.time_for(size / max(size_of(row), 1))

    fix = "Raise the limit that it meets, or declare a smaller batch or shape."
    with Failures() as failures:
        for transport in _ways_in(run):
            way = f"over {'gRPC' if transport else 'HTTP'}"
            with failures.part(way), _introduced(f"A request of {size:,} bytes fails {way}.", fix):
                run.call(inputs, transport=transport, extra_s=extra_s)
    check.notes.append(f"Accepted {size:,} bytes.")
    if (sample := run.inputs.spared) and size_of(sample.inputs) > size and run.roomiest:
        # It has gone the usual way with the other samples.
        with _introduced(f"The large {sample.label} fails over gRPC.", fix):
            run.call(sample.inputs, transport=run.roomiest, describes=False)
        check.notes.append(f"Accepted {sample.label} too, which was not batched or sent as JSON.")
    with _introduced(f"A request of {size:,} bytes fails as JSON.", "Send binary tensors."):
        _send_as_json(run, inputs, extra_s, check)
    unbounded = [
        spec.name
        for spec in signature.inputs
        if -1 in spec.shape and spec.name in row and not run.settings.input(spec.name).max_shape
    ]
    if unbounded:
        check.notes.append(
            f"No 'max-shape' bounds {', '.join(unbounded)}, so the usual size was sent."
        )


@rule("model.edge-inputs", source=f"{ISSUES}/5494")
def test_edge_inputs(
    runs: ModelRuns, model: UserModel, version: str, search: Search, check: Check
) -> None:
    """An empty, zero or degenerate input gets an answer or a clean refusal, and does no harm."""
    run = runs.of(model, version)
    edges, probe = EdgeInputs(run), EdgeProbe(run)
    spares_server = run.signature.hangs_on_no_rows

    def send(inputs: Tensors) -> None:
        if not (spares_server and any(each.shape[:1] == (0,) for each in inputs.values())):
            probe(inputs)

    # Draws come first, since only they are shrunk.
    try:
        search(edges.drawn(), send, count=_DRAWS)
        refused = [each.inputs for each in run.refusals]
        search(edges.drawn(), send, count=1, examples=[*edges.listed(), *refused])
    except CheckFailed as failure:
        run.faulty |= failure.extent.keys()
        raise

    check.notes.append(f"{probe.answered} inputs were answered, and {probe.refused} refused.")
    if spares_server:
        check.notes.append("None had no rows: the server's batcher hangs on that, for any model.")


@contextmanager
def _introduced(sentence: str, fix: str = "") -> Iterator[None]:
    __tracebackhide__ = True
    try:
        yield
    except CheckFailed as failure:
        failure.observed, failure.fix = f"{sentence} {failure.observed}", fix or failure.fix
        raise


@contextmanager
def _blaming_the_encoding(run: ModelRun) -> Iterator[None]:
    __tracebackhide__ = True
    try:
        yield
    except CheckFailed as failure:
        cause, fix = run.server.kind.why_transports_differ(run.signature)
        # An error's own cause is put in later.
        if isinstance(failure, Refusal):
            failure.observed = f"{failure.observed}\n{cause}".strip()
        failure.cause, failure.fix = cause or failure.cause, fix or failure.fix
        raise


def _warn_if_order_matters(run: ModelRun, names: list[str], check: Check) -> None:
    """No proof, since all of its clients may keep one order."""
    inputs = dict(reversed([*run.example.inputs.items()]))
    if len(inputs) < 2:
        return
    answer = next(run.answers_to_further([inputs]), None)
    if answer is None or run.tells_apart([run.answer, answer], names):
        check.warnings.append(
            f"With its inputs in the order {', '.join(inputs)}, the same request "
            f"{'gets another answer' if answer else 'is refused'}. Likely the code takes inputs or "
            "columns by their place in the request. Take them by name."
        )


def _assert_given_alone(run: ModelRun, name: str, *, is_steady: bool) -> None:
    __tracebackhide__ = True
    answer = run.call(run.example.inputs, outputs=[name])
    given = sorted({each for response in answer.responses for each in response})
    # The protocol does not forbid further outputs, and only some servers filter them.
    filters = run.caller.server.claims("checked-signatures")
    is_right = given == [name] if filters else name in given
    expect(is_right, "wrong outputs", f"The reply has {given}.", answer.exchange)
    # A stream leaves out the responses that do not have it.
    if is_steady and len(answer.responses) == len(run.answer.responses):
        try:
            run.assert_same(answer, run.answer, [name], "other")
        except CheckFailed as failure:
            if failure.symptom == "wrong values":
                failure.cause = "Likely the model's work depends on which outputs are asked for."
            raise


def _send_as_json(run: ModelRun, inputs: Tensors, extra_s: float, check: Check) -> None:
    """A refusal is no fault of the model's, since its clients may all send binary tensors."""
    __tracebackhide__ = True
    answered = [run.example.inputs, *run.answer.responses]
    is_carried = all(_carries("http-json", each) for each in (inputs, *answered))
    if run.signature.decoupled or run.server.client().transport == "http-json" or not is_carried:
        return
    request = json_request(inputs, run.signature.max_batch)
    what = f"about {request.size / 2**20:.3g} MiB of JSON"
    what += f" ({request.rows} of its {run.signature.max_batch} rows)" if request.rows else ""
    # The reply is JSON too, and one output shows that the request was taken.
    sizes = {k: json_size({k: v}) for each in run.answer.responses for k, v in each.items()}
    smallest = sorted(sizes, key=sizes.__getitem__)[:1]
    growth = request.size / max(json_size(run.example.inputs), 1)
    if max([request.size, *(sizes[name] * growth for name in smallest)]) > MOST_BYTES:
        check.notes.append(f"Not sent as JSON, which would pass {MOST_BYTES >> 20} MiB.")
        return
    try:
        run.call(request.inputs, transport="http-json", outputs=smallest, extra_s=extra_s)
    except Refusal as refusal:
        try:
            run.call(run.example.inputs, transport="http-json", outputs=smallest)
        except Refusal:
            # That is for the checks of transports and outputs to report.
            return
        if refusal.is_server_error:
            raise
        cause, fix = cause_and_fix(refusal.evidence, setup_of(run.server.target))
        check.warnings.append(
            f"The largest request is accepted in binary, and gets {refusal.symptom} as {what}. "
            f"{cause or refusal.said} {fix}".strip()
        )
    else:
        check.notes.append(f"Accepted {what}.")


def _ways_in(run: ModelRun) -> list[Transport | None]:
    """None is binary HTTP. A stream has one way."""
    if run.signature.decoupled:
        return ["grpc-raw"]
    return list(dict.fromkeys([None, run.roomiest]))


def _carries(transport: Transport, tensors: Tensors) -> bool:
    """JSON has no form for NaN, infinity or bytes that are not text."""
    if not all(can_carry(transport, datatype_of(array)) for array in tensors.values()):
        return False
    if transport != "http-json":
        return True
    for array in tensors.values():
        if datatype_of(array) in FLOATS and not np.isfinite(array).all():
            return False
    return not _has_binary(tensors)


def _carries_quickly(transport: Transport, tensors: Tensors) -> bool:
    is_small = transport != "http-json" or size_of(tensors) <= _LARGEST_JSON
    return is_small and _carries(transport, tensors)


def _has_binary(tensors: Tensors) -> bool:
    texts = (array for array in tensors.values() if datatype_of(array) == "BYTES")
    return not all(is_utf8(item) for array in texts for item in array.flat)
