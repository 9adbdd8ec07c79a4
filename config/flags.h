/* The flags of `run`, read by the same types as the keys that they stand for. */
#pragma once

#include "config/load.h"
#include "config/reader.h"

/* Adds to the policy. */
void policy_apply_flags(struct reader reader, struct policy *policy,
                        const struct policy_request *request);
