// Makes calls with the official SDKs: a JSON call a line in, a JSON result a line out.
import { createInterface } from "node:readline";
import OpenAI from "openai";
import { Agent, fetch } from "undici";
import { converse } from "./conversations.mjs";

async function ask({ url, socket, key, stream, request }, result) {
  const overSocket = socket && { fetch, fetchOptions: { dispatcher: new Agent({ connect: { socketPath: socket } }) } };
  const client = new OpenAI({ baseURL: url, apiKey: key, ...overSocket });
  const { data, response } = await client.chat.completions.create({ ...request, stream }).withResponse();
  result.decision = response.headers.get("Sooner-Decision");
  for await (const { model, choices } of stream ? data : [data]) {
    const part = stream ? choices[0].delta : choices[0].message;
    result.model = model;
    result.text += part.content ?? "";
    for (const tool of part.tool_calls ?? []) {
      result.tools += [tool.id, tool.function.name, tool.function.arguments].join("");
    }
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const result = { text: "", tools: "" };
  const call = JSON.parse(line);
  await (call.api ? converse : ask)(call, result).catch((error) => (result.error = String(error)));
  console.log(JSON.stringify(result));
}
