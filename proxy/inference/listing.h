/* A provider's list of models, less those that the sandbox may not call. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"
#include "policy/reason.h"

/* Appends the filtered body. Refuses one that is not a listing in any known shape. */
MUST_CHECK bool listing_filter(const struct policy *policy, enum api api, struct slice body,
                               struct buf *out, struct refusal *refusal);
