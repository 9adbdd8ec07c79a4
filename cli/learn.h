/* `run --learn`: the tightest readable policy under which a finished run would pass again. */
#pragma once

#include "base/error.h"
#include "config/load.h"

/* Reads the chain from the state folder's log, after supervisor_stop(), and replaces the file at
 * `path`. What `request` (the run's own) said is kept. Says on stderr what it wrote. */
MUST_CHECK bool learn_write(const char *path, const char *state, const char *chain,
                            const struct policy_request *request, struct error *error);
