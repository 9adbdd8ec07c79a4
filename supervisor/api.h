/* The admin API's calls that touch sandboxes. The admin role has checked the token; all else in a
 * question is checked here. */
#pragma once

#include "admin/control.h"
#include "supervisor/leases.h"

struct api_call {
    struct supervisor *supervisor;
    struct leases *leases;
    const char *name;
    struct slice body;
    struct arena arena;
    struct buf reply;
};

/* Returns the HTTP status, with the body in `reply`. Not for ADMIN_ASKS_METRICS. */
uint16_t api_answer(struct api_call *call, enum admin_question question);
/* The supervisor's own metrics, in Prometheus's text format. */
void api_add_metrics(const struct supervisor *supervisor, struct buf *out);
