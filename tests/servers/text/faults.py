"""A fault for each rule of the OpenAI-style API: by server and check, its symptom and the fault.

A fault takes a `planting.Call` and returns a `planting.Reply`. Each is planted on a server that
passes its check, or that fails it in another way.
"""

import json
import re
import threading
import time
from dataclasses import replace

from tests.servers.text.planting import Reply

JSON = "application/json"


def dropping(*keys):
    return lambda call: call.forward(*keys)


def setting(**changes):
    return lambda call: call.forward(**changes)


def replacing(old, new):
    return lambda call: call.forward().replace(old, new)


def editing(change):
    return lambda call: call.forward().edit(change)


def rewriting(change, key="messages"):
    return lambda call: call.forward(**{key: change(call.body[key])})


def each_content(change):
    return rewriting(lambda messages: [{**m, "content": change(m["content"])} for m in messages])


def each_input(change):
    return rewriting(lambda x: [*map(change, x)] if isinstance(x, list) else change(x), "input")


def each_vector(change):
    def edit(document):
        for entry in document["data"]:
            entry["embedding"] = change(entry["embedding"])

    return editing(edit)


def if_streamed(fault):
    return lambda call: fault(call) if call.body.get("stream") else call.forward()


def errors_as_500(call):
    reply = call.forward()
    return reply if reply.status == 200 else replace(reply, status=500)


def on_listing(fault):
    fault.on_listing = True
    return fault


def count_one_more(key):
    def edit(document):
        if document.get("usage"):
            document["usage"][key] += 1

    return editing(edit)


def reverse_vectors(document):
    vectors = [entry["embedding"] for entry in document["data"]]
    for entry, vector in zip(document["data"], reversed(vectors), strict=True):
        entry["embedding"] = vector


def one_answer_for_callers_at_once(call):
    """Callers whose requests overlap all get the answer to the first of them."""
    with call.memory.setdefault("lock", threading.Lock()):
        open_calls = call.memory.setdefault("open", [])
        open_calls.append(call)
        first = open_calls[0]
    time.sleep(0.05)
    try:
        return first.forward()
    finally:
        open_calls.remove(call)


def one_answer_for_short_ones(call):
    """All get the answer of the first caller, who asks for the counting."""
    first = {"messages": [{"role": "user", "content": "\u03b1"}]}
    return call.forward(**first) if call.body["max_tokens"] < 100 else call.forward()


def first_answer_again(call):
    return call.memory.setdefault("first", call).forward()


def keep_the_limit(call):
    call.memory["limit"] = min(call.memory.get("limit", 99), call.body["max_tokens"])
    return call.forward(max_tokens=call.memory["limit"])


def cut_every_stream_after_many(call):
    call.memory["calls"] = call.memory.get("calls", 0) + 1
    return call.forward(max_tokens=2) if call.memory["calls"] > 8 else call.forward()


def stop_at_the_prompt(call):
    prompt = call.body["messages"][0]["content"]
    is_in_prompt = any(stop in prompt for stop in call.body["stop"])
    return call.forward(max_tokens=1) if is_in_prompt else call.forward()


def scale_logprobs(call):
    reply = call.forward()
    return replace(reply, text=re.sub(r'"logprob":(-[\d.e-]+)', r'"logprob":-0.5', reply.text))


def pad_to_the_longest(texts):
    longest = max(len(text.split()) for text in texts)
    return [text + " [PAD]" * (longest - len(text.split())) for text in texts]


def slow(call):
    time.sleep(0.05)
    return call.forward()


def stream_twice_the_text(call):
    return call.forward().replace(" five.", " five. five.").replace(" asked.", " asked. asked.")


_ON_LLAMA_CPP = {
    "generation.answers:plain": ("wrong text", replacing(" five.", " five.<|im_end|>")),
    "generation.bare-prompt:stream": ("input dropped", setting(prompt="Say.")),
    "generation.model-listed": ("not listed", on_listing(replacing("servecheck-", "other-"))),
    "generation.malformed:no-messages": ("HTTP 500", errors_as_500),
    "generation.split-utf8:stream": ("wrong text", replacing("🍵", "\ufffd\ufffd")),
    "generation.white-space:plain": ("trimmed", replacing('"  ind', '"ind')),
    "generation.official-client": ("unreadable reply", editing(lambda d: d.pop("created"))),
    "generation.prompt-tokens:user": ("wrong count", each_content("<s>".__add__)),
    "generation.bare-prompt-tokens": ("wrong count", rewriting("<s>".__add__, "prompt")),
    "generation.roles:system": ("input dropped", rewriting(lambda messages: messages[1:])),
    "generation.content-parts:first": ("input dropped", each_content(lambda parts: parts[-1:])),
    "generation.long-prompt": ("input dropped", each_content(lambda text: text[-1000:])),
    "generation.prompt-too-long:message-plain": ("wrong count", each_content(lambda t: t[:1000])),
    "generation.stop-string:across-tokens-stream": ("stop string shown", setting(stop=["LT"])),
    "generation.stop-prefix:at-the-end-stream": ("text lost", replacing("five.", "")),
    "generation.stop-in-prompt": ("wrong text", stop_at_the_prompt),
    "generation.max-tokens:plain": ("ignored", dropping("max_tokens")),
    "generation.max-completion-tokens:stream": ("wrong finish reason", replacing("length", "stop")),
    "generation.usage:cut": ("wrong count", count_one_more("completion_tokens")),
    "generation.stream-equals-plain:sampled": ("other text", if_streamed(setting(seed=12))),
    "generation.stream-cut:text": ("other finish reason", if_streamed(replacing("length", "stop"))),
    "generation.stream-events:ended": ("no end", replacing("data: [DONE]", "")),
    "generation.stream-usage:ended": ("no usage", dropping("stream_options")),
    "generation.greedy": ("not greedy", setting(repeat_penalty=1.1)),
    "generation.odds": ("wrong odds", setting(temperature=0.5)),
    "generation.temperature:0.4": ("wrong odds", setting(temperature=1)),
    "generation.top-p:0.7": ("ignored", setting(top_p=1)),
    "generation.seed-repeats": ("ignored", dropping("seed")),
    "generation.seeds-differ:two-seeds": ("not sampled", setting(seed=5)),
    "generation.choices:plain": ("ignored", dropping("n")),
    "generation.logprobs:stream": ("wrong logprob", scale_logprobs),
    "generation.top-logprobs": ("wrong tokens", setting(top_logprobs=2)),
    "generation.logit-bias": ("ignored", dropping("logit_bias")),
    "generation.penalties:presence": ("ignored", dropping("presence_penalty")),
    "generation.batched-equals-alone:plain": ("wrong text", one_answer_for_short_ones),
    "generation.own-settings": ("wrong text", keep_the_limit),
    "generation.cached-equals-fresh": ("wrong text", first_answer_again),
    "generation.disconnect": ("wrong text", cut_every_stream_after_many),
    "generation.json-schema:plain": ("ignored", dropping("response_format")),
    "generation.tools-reach-model": ("input dropped", dropping("tools")),
    "generation.tool-call:plain": ("wrong call", replacing(": 14", ': \\"14\\"')),
    "generation.tool-calls-apart:stream": (
        "wrong number of calls",
        replacing('"index":1', '"index":0'),
    ),
    "generation.one-tool-call": ("wrong number of calls", dropping("tools", "parallel_tool_calls")),
    "generation.nearly-a-tool-call:plain": (
        "wrong number of calls",
        each_content(lambda _: "\u03b4"),
    ),
    "generation.tool-choice-none": ("ignored", dropping("tool_choice")),
    "generation.tool-choice-required": ("ignored", dropping("tool_choice")),
    "generation.tool-choice-named": ("HTTP 500", lambda _: Reply(500, JSON, "{}")),
    "embeddings.pooling": ("wrong vector", each_vector(lambda v: [0, 0, 1, *[0] * (len(v) - 3)])),
    "embeddings.tokenisation:accents": ("wrong tokens", each_input(lambda t: t.replace("è", "?"))),
    "embeddings.normalised": ("not normalised", each_vector(lambda v: [3 * each for each in v])),
    "embeddings.usage:batch": ("wrong count", count_one_more("prompt_tokens")),
    "embeddings.official-client": ("unreadable reply", editing(lambda d: d.pop("usage"))),
    "embeddings.order": ("wrong vector", editing(reverse_vectors)),
    "embeddings.padding": ("wrong vector", rewriting(pad_to_the_longest, "input")),
    "embeddings.concurrent": ("wrong vector", one_answer_for_callers_at_once),
    "embeddings.base64": ("ignored", dropping("encoding_format")),
    "embeddings.token-ids": ("wrong tokens", each_input(json.dumps)),
    "embeddings.long-input": ("input cut", each_input(lambda text: text.removesuffix(" hen"))),
    "embeddings.input-too-long:a-little": ("input cut", each_input(lambda text: text[:1000])),
    # The zoo's two models stand for a user's.
    "model.loads:embed": ("not listed", on_listing(replacing('"embed"', '"other"'))),
    "model.streams:chat": ("other text", if_streamed(stream_twice_the_text)),
    "model.stops:chat": ("stop string shown", dropping("stop")),
    "model.concurrent:chat": ("wrong count", one_answer_for_callers_at_once),
    "model.reference:chat": ("wrong count", each_content("<s>".__add__)),
    "model.outputs:chat": ("HTTP 500", lambda _: Reply(500, JSON, "{}")),
    "model.stress:chat": ("wrong count", one_answer_for_callers_at_once),
}
_ON_OLLAMA = {
    "generation.unknown-model": ("accepted", setting(model="servecheck-generator")),
    "generation.rare-tokens": ("tail cut", setting(top_p=0.9)),
    "generation.json-object:plain": ("ignored", dropping("response_format")),
    "embeddings.dimensions": ("ignored", dropping("dimensions")),
    "embeddings.malformed:object": ("HTTP 500", errors_as_500),
    # Not beside model.stress, whose load it would share.
    "model.limits:chat": ("past a limit", slow),
    "model.answers:embed": ("one answer", setting(input="red")),
    "model.batch-rows:embed": ("wrong vector", editing(reverse_vectors)),
}
FAULTS = {"llamacpp": _ON_LLAMA_CPP, "ollama": _ON_OLLAMA}
