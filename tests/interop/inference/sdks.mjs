// Uses one maker's SDK with nothing but its defaults, and prints what happened as JSON.
// Usage: node sdks.mjs FOLDER_WITH_NODE_MODULES openai|azure|anthropic|gemini|bedrock
import { createRequire } from "node:module";

const require = createRequire(`${process.argv[2]}/`);
const messages = [{ role: "user", content: "Say hello." }];

async function collect(items, part) {
  const parts = [];
  for await (const item of await items) parts.push(part(item) ?? "");
  return parts;
}

async function joined(items, part) {
  return (await collect(items, part)).join("");
}

function openaiCalls(client) {
  return {
    turns: [
      async (model) =>
        (await client.chat.completions.create({ model, messages })).choices[0].message.content,
      (model) =>
        joined(client.chat.completions.create({ model, messages, stream: true }),
          (chunk) => chunk.choices[0].delta.content),
      async (model) => (await client.responses.create({ model, input: messages })).output_text,
      (model) =>
        joined(client.responses.create({ model, input: messages, stream: true }),
          (event) => event.delta),
    ],
    list: () => collect(client.models.list(), (model) => model.id),
  };
}

const makers = {
  openai: () => openaiCalls(new (require("openai").OpenAI)()),
  azure: () => openaiCalls(new (require("openai").AzureOpenAI)({ apiVersion: "2025-04-01" })),
  anthropic() {
    const client = new (require("@anthropic-ai/sdk").Anthropic)();
    const request = (model) => ({ model, messages, max_tokens: 100 });
    return {
      turns: [
        async (model) => (await client.messages.create(request(model))).content[0].text,
        (model) => client.beta.messages.stream(request(model)).finalMessage()
          .then((message) => message.content[0].text),
      ],
      list: () => collect(client.models.list(), (model) => model.id),
    };
  },
  gemini() {
    const { models } = new (require("@google/genai").GoogleGenAI)({});
    const request = (model) => ({ model, contents: "Say hello." });
    return {
      turns: [
        async (model) => (await models.generateContent(request(model))).text,
        (model) => joined(models.generateContentStream(request(model)), (chunk) => chunk.text),
      ],
      list: () => collect(models.list(), (model) => model.name.replace("models/", "")),
    };
  },
  bedrock() {
    const { BedrockRuntime } = require("@aws-sdk/client-bedrock-runtime");
    const client = new BedrockRuntime({ region: "us-east-1" });
    const request = (modelId) => ({
      modelId,
      messages: [{ role: "user", content: [{ text: "Say hello." }] }],
    });
    return {
      turns: [
        async (model) => (await client.converse(request(model))).output.message.content[0].text,
        async (model) =>
          joined((await client.converseStream(request(model))).stream,
            (event) => event.contentBlockDelta?.delta.text),
      ],
      list: () => null,
    };
  },
};

const { turns, list } = makers[process.argv[3]]();
const texts = [];
for (const turn of turns) texts.push(await turn("small-1"));
const refusal = await turns[0]("large-1").catch((error) => ({
  status: error.status ?? error.$metadata?.httpStatusCode,
  message: error.message,
}));
console.log(JSON.stringify({ texts, models: await list(), refusal }));
