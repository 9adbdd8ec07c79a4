/* Sandboxes made through the admin API. Each is a file in STATE/sandboxes/, so that it comes back
 * after a restart, on its port, until its time is up. */
#pragma once

#include "supervisor/lease_file.h"
#include "supervisor/tenant.h"

struct leases;

struct lease {
    struct list node;
    struct leases *leases;
    struct lease_terms terms;
    struct tenant *tenant; /* NULL while it cannot be served */
    char *problem;         /* why not */
    struct timer timer;    /* to its end, or its next try */
};

MUST_CHECK struct leases *leases_new(struct supervisor *supervisor);
/* Serves those that are stored. One that cannot be served is kept, reported and tried again. */
MUST_CHECK bool leases_restore(struct leases *leases, struct error *error);
/* After a reload: loads each policy again under the present ceiling. */
void leases_renew(struct leases *leases);
/* Leaves the tenants to the supervisor, and the files for the next start. Accepts NULL. */
void leases_free(struct leases *leases);

struct lease *lease_find(const struct leases *leases, const char *name);
const struct list *leases_all(const struct leases *leases);

enum lease_outcome {
    LEASE_MADE,
    LEASE_REPLACED,
    LEASE_INVALID,  /* the policy, or a secret that it names */
    LEASE_CONFLICT, /* the name or the address is taken */
    LEASE_FAILED,
};

/* Takes `terms`, and gives them a port and a password: those of the lease that they replace, if
 * any. After a failure nothing has changed. */
MUST_CHECK enum lease_outcome lease_put(struct leases *leases, struct lease_terms *terms,
                                        struct error *error);
MUST_CHECK bool lease_delete(struct lease *lease, const char *action, struct error *error);
