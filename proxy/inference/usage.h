/* What a call used, and what that costs. */
#pragma once

#include "policy/policy.h"

struct usage {
    uint64_t input; /* every prompt token, the next two included */
    uint64_t cache_read, cache_write;
    uint64_t output; /* reasoning included */
};

/* No figure from a request or reply is taken as more, so sums of them cannot overflow. */
#define TOKEN_LIMIT (UINT64_C(1) << 40)

static inline uint64_t count_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t count_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* a - b, or 0. */
static inline uint64_t count_beyond(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* As a budget counts them: without cache reads. */
uint64_t usage_tokens(const struct usage *usage);
/* Rounded up. */
uint64_t usage_nano_usd(const struct usage *usage, const struct price *price);

/* Raises `price` to the model's in each policy of the chain, so that a policy cannot undercut its
 * ceiling. Sets `price->model` where any has one. False where a budget in dollars lacks it. */
MUST_CHECK bool price_include_model(struct price *price, const struct policy *policy,
                                    struct slice model);
void price_raise(struct price *price, const struct price *other);
