/* Which of the host's paths a ceiling lets a policy show. Each path is judged by where its symlinks
 * lead now. */
#pragma once

#include "policy/policy.h"

bool ceiling_shows(const struct policy *ceiling, const char *path, bool is_write);
/* Whether a folder may be on the sandbox's PATH, whose install trees `run` shows. */
bool ceiling_lets_search(const struct policy *ceiling, const char *folder);
/* Adds to `read` what the ceiling keeps read-only within the folders that this policy may write. */
void ceiling_keep_read_only(struct policy *policy);
