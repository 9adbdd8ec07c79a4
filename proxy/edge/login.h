/* Who may use a guarded listener: the sandbox's `password` and `clients`. The edge has only a
 * digest of the login. */
#pragma once

#include "base/address.h"

/* As EDGE_SETTINGS has them. False where they are malformed. */
MUST_CHECK bool login_configure(struct slice digest, struct slice clients, bool *has_new_password);

/* True with no `clients`, and for a Unix socket's peer. */
bool login_admits(const struct address *source);
bool login_is_required(void);
/* These two are true where no login is required. */
bool login_matches(struct slice user, struct slice password);
bool login_matches_field(struct slice proxy_authorization);
