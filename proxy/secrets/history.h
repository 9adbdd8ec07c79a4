/* What a keyring once held. An origin may still send an old value back, and it may still work, so
 * old values go on being scrubbed and old hosts go on being scrubbed for. The oldest make way. */
#pragma once

#include "base/secret.h"
#include "policy/policy.h"
#include "proxy/secrets/forms.h"

struct history;

MUST_CHECK struct history *history_new(void);
void history_free(struct history *history);

/* Takes the value, which may be NULL, and leaves NULL. */
void history_add_value(struct history *history, const char *name, struct secret **value);
void history_add_forms(const struct history *history, struct arena *arena, struct forms *forms);

/* Remembers each place where `policy` sends a secret. */
void history_add_hosts(struct history *history, const struct policy *policy);
bool history_has_host(const struct history *history, struct slice host, uint16_t port);
