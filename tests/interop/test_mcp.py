"""The official MCP SDK as client and as server, with the gateway between them."""
import json

from harness.installs import npm_install
from harness.needs import need
from harness.pki import HOSTS
from harness.processes import free_port

SERVER = """
const fs = require("fs"), [port, cert, key, log] = process.argv.slice(1);
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StreamableHTTPServerTransport } =
  require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const server = new McpServer({ name: "files", version: "1" });
for (const name of ["read_file", "delete_file"])
  server.registerTool(name, {}, extra => {
    fs.appendFileSync(log, `${name} ${extra.requestInfo.headers.authorization}\\n`);
    return { content: [{ type: "text", text: `${name} ran` }] };
  });
const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: () => "session" });
server.connect(transport).then(() => require("https")
  .createServer({ cert: fs.readFileSync(cert), key: fs.readFileSync(key) },
                (request, response) => transport.handleRequest(request, response))
  .listen(port, "127.0.0.1"));
"""
CLIENT = """
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } =
  require("@modelcontextprotocol/sdk/client/streamableHttp.js");
(async () => {
  const client = new Client({ name: "agent", version: "1" });
  const transport = new StreamableHTTPClientTransport(new URL(process.argv[1]),
    { requestInit: { headers: { Authorization: `Bearer ${process.env.KEY}` } } });
  await client.connect(transport);
  const call = name => client.callTool({ name }).then(done => done.content[0].text, String);
  console.log(JSON.stringify([(await client.listTools()).tools.map(tool => tool.name),
                              await call("delete_file"), await call("read_file")]));
  await transport.terminateSession();
  await client.close();
})();
"""


def test_an_allowed_tool_runs_with_the_key_and_another_is_refused(postern, processes, authority):
    modules = npm_install("@modelcontextprotocol/sdk@1.32.3") / "node_modules"
    port, identity, log = free_port(), authority.issue(), postern.folder / "calls"
    processes.start([need("node"), "-e", SERVER, port, identity.cert, identity.key, log], port,
                    env={"NODE_PATH": str(modules)})
    secret, host = postern.secret("KEY"), f"{HOSTS[0]}:{port}"
    client = [need("node"), "-e", CLIENT, f"https://{host}/mcp"]
    shown = postern.run(client, "--read", modules, policy={
        "network": {"allow": [{"host": host, "mcp": {"tools": ["read_*"]}}]},
        "secrets": {"KEY": {"hosts": [host], "from": "env:KEY"}},
        "process": {"env": {"set": {"NODE_PATH": str(modules)}}}}).stdout
    tools, refused, allowed = json.loads(shown)
    assert tools == ["read_file", "delete_file"]
    assert "tool_not_allowed" in refused and allowed == "read_file ran"
    assert log.read_text() == f"read_file Bearer {secret}\n"
    assert [each["tool"] for each in postern.records("request", verdict="deny")] == ["delete_file"]
