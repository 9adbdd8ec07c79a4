/* One rule held against the facts, for decide(). Host and port are the caller's to match. */
#pragma once

#include "policy/decide.h"

struct fit {
    enum verdict_finding finding;
    unsigned needs; /* where not 0, the finding stands only for want of these facts */
    const char *subject;
};

/* FOUND_ALLOWED, or how it falls short. A ref, operation or tool that another of the policy's rules
 * allows for this same request counts as allowed. */
struct fit allow_fit(const struct policy *policy, const struct rule *rule,
                     const struct facts *facts);
/* FOUND_DENY where it applies, else FOUND_ALLOWED. */
struct fit deny_fit(const struct rule *rule, const struct facts *facts, bool is_opaque);
