"""Runs beside the `openai` package: reads saved replies, and prints what is wrong with each."""

from __future__ import annotations

import base64
import json
import sys
from typing import Any


def fault_in(job: dict[str, Any]) -> str:
    import httpx2
    import openai

    def reply(_: object) -> Any:
        content = base64.b64decode(job["raw"])
        return httpx2.Response(200, headers={"Content-Type": job["type"]}, content=content)

    http = httpx2.Client(transport=httpx2.MockTransport(reply), trust_env=False)
    request = job["request"]
    # With no format named, it asks for Base64 and decodes that, which its own types do not allow.
    is_decoded = request.get("encoding_format") == "base64" and request.pop("encoding_format")
    client = openai.OpenAI(
        api_key="-", http_client=http, _strict_response_validation=not is_decoded
    )
    try:
        if "input" in request:
            client.embeddings.create(**request)
        elif "prompt" in request:
            client.completions.create(**request)
        elif request.pop("stream", False):
            with client.chat.completions.stream(**request) as stream:
                stream.until_done()
        else:
            client.chat.completions.create(**request)
    except Exception as error:
        return " ".join(str(error.__cause__ or error).split())[:400] or type(error).__name__
    return ""


if __name__ == "__main__":
    print(json.dumps([fault_in(job) for job in json.load(sys.stdin)]))
