"""Tool loops and embeddings, written as each SDK's documentation writes them."""

import json
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

import anthropic
import openai
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

Json = dict[str, Any]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
THINKING = {"max_tokens": 2048, "thinking": {"type": "enabled", "budget_tokens": 1024}}


def connection(call: Json, path: str = "/v1") -> Json:
    return {"base_url": call["url"] + path, "api_key": call["key"], "default_headers": {"Sooner-TTL": call["ttl"]}}


def responses(call: Json, result: Json) -> None:
    client = openai.OpenAI(**connection(call))
    request = {
        "model": call["model"],
        "input": [{"role": "user", "content": call["question"]}],
        "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
    }
    if not call["store"]:
        request["store"] = False
    while True:
        if call["stream"]:
            with client.responses.stream(**request) as stream:
                deltas = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
                response = stream.get_final_response()
            assert deltas == response.output_text
        else:
            response = client.responses.create(**request)
        result["text"] += response.output_text
        outputs = []
        for item in response.output:
            if item.type == "function_call":
                result["tools"] += item.name + json.loads(item.arguments)["city"]
                outputs.append({"type": "function_call_output", "call_id": item.call_id, "output": call["weather"]})
        if not outputs:
            return
        if call["store"]:
            request.update(previous_response_id=response.id, input=outputs)
        else:
            request["input"] += response.output + outputs


def messages(call: Json, result: Json) -> None:
    client = anthropic.Anthropic(**connection(call, ""))
    history = [{"role": "user", "content": call["question"]}]
    request = {"model": call["model"], "tools": [{"name": "weather", "input_schema": SCHEMA}], **THINKING}
    while True:
        if call["stream"]:
            with client.messages.stream(messages=history, **request) as stream:
                message = stream.get_final_message()
        else:
            message = client.messages.create(messages=history, **request)
        outputs = []
        for block in message.content:
            if block.type == "text":
                result["text"] += block.text
            elif block.type == "tool_use":
                result["tools"] += block.name + block.input["city"]
                outputs.append({"type": "tool_result", "tool_use_id": block.id, "content": call["weather"]})
        if not outputs:
            return
        history += [{"role": "assistant", "content": message.content}, {"role": "user", "content": outputs}]


def embeddings(call: Json, result: Json) -> None:
    response = openai.OpenAI(**connection(call)).embeddings.create(model=call["model"], input=call["inputs"])
    result["vectors"] = [item.embedding for item in response.data]


def langchain(call: Json, result: Json) -> None:
    model: Any
    if call["api"] == "messages":
        model = ChatAnthropic(model=call["model"], **connection(call, ""), **THINKING)
    elif call["api"] == "responses":
        storing: Json = {"use_previous_response_id": True} if call["store"] else {"store": False}
        model = ChatOpenAI(model=call["model"], use_responses_api=True, **connection(call), **storing)
    else:
        model = ChatOpenAI(model=call["model"], **connection(call))
    model = model.bind_tools([{"name": "weather", "description": "Today's weather.", "parameters": SCHEMA}])
    history = [HumanMessage(call["question"])]
    while True:
        message = reduce(add, model.stream(history)) if call["stream"] else model.invoke(history)
        result["text"] += message.text
        if not message.tool_calls:
            return
        history.append(message)
        for tool in message.tool_calls:
            result["tools"] += tool["name"] + tool["args"]["city"]
            history.append(ToolMessage(call["weather"], tool_call_id=tool["id"]))


def langchain_embeddings(call: Json, result: Json) -> None:
    # With the check, it downloads tiktoken's vocabulary to send tokens in place of text.
    model = OpenAIEmbeddings(model=call["model"], check_embedding_ctx_length=False, **connection(call))
    result["vectors"] = model.embed_documents(call["inputs"])


def converse(call: Json, result: Json) -> None:
    run: Callable[[Json, Json], None]
    if call["langchain"]:
        run = langchain_embeddings if call["api"] == "embeddings" else langchain
    else:
        run = {"responses": responses, "messages": messages, "embeddings": embeddings}[call["api"]]
    try:
        run(call, result)
    except openai.APIStatusError as error:
        result["refusal"] = f"{error.status_code} {error.type} {error.body['message']}"
        raise
    except anthropic.APIStatusError as error:
        result["refusal"] = f"{error.status_code} {error.type} {error.body['error']['message']}"
        raise
