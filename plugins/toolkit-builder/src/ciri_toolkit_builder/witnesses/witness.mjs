// Loaded into each process of a draft's `npm test`. It adds the name of each tool that answers to a file.
import { appendFileSync } from "node:fs";

const record = process.env.CIRI_TOOL_CALLS;
const note = (name, result) => result?.content && !result.isError && appendFileSync(record, `${name}\n`);

// Whatever the client, a call to a server in another process is written and read as JSON.
const { parse, stringify } = JSON;
const asked = new Map();
JSON.stringify = (value, ...rest) => {
  if (value?.method === "tools/call") asked.set(value.id, value.params?.name);
  return stringify(value, ...rest);
};
JSON.parse = (...given) => {
  const value = parse(...given);
  if (value?.jsonrpc && asked.has(value.id)) note(asked.get(value.id), value.result);
  return value;
};

// The SDK's in-memory transport passes objects as they are. npm's own process runs no tests.
const sdks = process.env.npm_lifecycle_event ? ["@modelcontextprotocol/client", "@modelcontextprotocol/sdk/client/index.js"] : [];
for (const sdk of sdks) {
  const { Client } = await import(sdk).catch(() => ({}));
  if (!Client) continue;
  const { callTool } = Client.prototype;
  Client.prototype.callTool = async function (params, ...rest) {
    const result = await callTool.call(this, params, ...rest);
    note(params.name, result);
    return result;
  };
}
