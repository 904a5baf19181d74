// Tool loops and embeddings, written as each SDK's documentation writes them.
import assert from "node:assert";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const schema = { type: "object", properties: { city: { type: "string" } } };
const connection = ({ url, key, ttl }, path = "/v1") => ({ baseURL: url + path, apiKey: key, defaultHeaders: { "Sooner-TTL": ttl } });

async function responses(call, result) {
  const client = new OpenAI(connection(call));
  const request = {
    model: call.model,
    input: [{ role: "user", content: call.question }],
    tools: [{ type: "function", name: "weather", parameters: schema }],
    ...(!call.store && { store: false }),
  };
  for (;;) {
    let response;
    if (call.stream) {
      let deltas = "";
      const stream = client.responses.stream(request).on("response.output_text.delta", ({ delta }) => (deltas += delta));
      response = await stream.finalResponse();
      assert.equal(deltas, response.output_text);
    } else {
      response = await client.responses.create(request);
    }
    result.text += response.output_text;
    const outputs = [];
    for (const item of response.output.filter(({ type }) => type === "function_call")) {
      result.tools += item.name + JSON.parse(item.arguments).city;
      outputs.push({ type: "function_call_output", call_id: item.call_id, output: call.weather });
    }
    if (outputs.length === 0) return;
    if (call.store) Object.assign(request, { previous_response_id: response.id, input: outputs });
    else request.input.push(...response.output, ...outputs);
  }
}

async function messages(call, result) {
  const client = new Anthropic(connection(call, ""));
  const request = {
    model: call.model,
    max_tokens: 2048,
    thinking: { type: "enabled", budget_tokens: 1024 },
    messages: [{ role: "user", content: call.question }],
    tools: [{ name: "weather", input_schema: schema }],
  };
  for (;;) {
    const { content } = await (call.stream ? client.messages.stream(request).finalMessage() : client.messages.create(request));
    result.text += content.map(({ text }) => text).join("");
    const outputs = [];
    for (const block of content.filter(({ type }) => type === "tool_use")) {
      result.tools += block.name + block.input.city;
      outputs.push({ type: "tool_result", tool_use_id: block.id, content: call.weather });
    }
    if (outputs.length === 0) return;
    request.messages.push({ role: "assistant", content }, { role: "user", content: outputs });
  }
}

async function embeddings(call, result) {
  const { data } = await new OpenAI(connection(call)).embeddings.create({ model: call.model, input: call.inputs });
  result.vectors = data.map(({ embedding }) => embedding);
}

export async function converse(call, result) {
  try {
    await { responses, messages, embeddings }[call.api](call, result);
  } catch (error) {
    if (error instanceof OpenAI.APIError) result.refusal = `${error.status} ${error.type} ${error.error?.message}`;
    if (error instanceof Anthropic.APIError) result.refusal = `${error.status} ${error.type} ${error.error?.error.message}`;
    throw error;
  }
}
