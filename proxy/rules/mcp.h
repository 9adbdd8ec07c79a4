/* The tools that a Model Context Protocol message, or a batch of them, calls. */
#pragma once

#include "config/gateway.h"
#include "policy/reason.h"
#include "proxy/http/message.h"

/* `body` is whole and decoded. Each tool is listed once; other messages, and the requests with no
 * body that open or end a session's stream, list none. */
MUST_CHECK bool mcp_read(const struct head *head, struct slice body, const struct limits *limits,
                         struct arena *arena, struct strings *tools, struct refusal *refusal);
