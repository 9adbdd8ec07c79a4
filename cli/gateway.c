#include "cli/gateway.h"

struct gateway *call_gateway(const struct call *call)
{
    SCOPED(report_free) struct report report = {0};
    struct gateway *gateway = gateway_load(call_value(call, "config"), &report);
    report_print(&report, false);
    return gateway;
}

const struct sandbox_config *call_sandbox(const struct call *call, const struct gateway *gateway)
{
    const struct sandbox_config *sandbox = gateway_sandbox(gateway, call->operands.items[0]);
    if (sandbox)
        return sandbox;
    SCOPED(buf_free) struct buf names = {0};
    for (size_t i = 0; i < gateway->sandboxes.count; i++)
        buf_printf(&names, "%s%s", i ? ", " : "", gateway->sandboxes.items[i].name);
    say("%s has no sandbox %s; it has %s", gateway->path, call->operands.items[0],
        buf_len(&names) ? buf_text(&names) : "none");
    return NULL;
}
