/* The demo's stand-in for an agent: this executable under another name, inside the sandbox, so
 * that the demo needs no other program. */
#pragma once

#define DEMO_AGENT "postern-demo-agent"
#define DEMO_VARIABLE "DEMO_API_KEY"

/* Each prints one line, and fails only where it could not try.
 *   key                  the variable's value
 *   fetch URL [BODY]     through the proxy, with the variable as a bearer token: STATUS BODY
 *   connect ADDRESS:PORT without the proxy: "connected", or why not */
int demo_agent_main(int argc, char *const *argv);
