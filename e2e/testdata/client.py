"""Makes calls with the official SDKs: a JSON call a line in, a JSON result a line out."""

import json
import sys
from typing import Any

import httpx2
from conversations import converse
from openai import OpenAI


def ask(call: dict[str, Any], result: dict[str, Any]) -> None:
    transport = httpx2.HTTPTransport(uds=call["socket"] or None)
    client = OpenAI(base_url=call["url"], api_key=call["key"], http_client=httpx2.Client(transport=transport))
    request = call["request"]
    if call["stream"]:
        # The plain iterator is what apps use, and it has no check of its own for a missing end.
        stream = client.chat.completions.create(**request, stream=True)
        result["decision"] = stream.response.headers["Sooner-Decision"]
        for chunk in stream:
            result["model"] = chunk.model
            add(result, chunk.choices[0].delta)
    else:
        raw = client.chat.completions.with_raw_response.create(**request)
        completion = raw.parse()
        result["decision"], result["model"] = raw.headers["Sooner-Decision"], completion.model
        add(result, completion.choices[0].message)


def add(result: dict[str, Any], part: Any) -> None:
    result["text"] += part.content or ""
    for tool in part.tool_calls or []:
        result["tools"] += (tool.id or "") + (tool.function.name or "") + (tool.function.arguments or "")


def main() -> None:
    for line in sys.stdin:
        result = {"text": "", "tools": ""}
        try:
            call = json.loads(line)
            (converse if "api" in call else ask)(call, result)
        except Exception as error:  # noqa: BLE001 - the test judges it
            result["error"] = repr(error)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
