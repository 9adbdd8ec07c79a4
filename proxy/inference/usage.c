#include "proxy/inference/usage.h"

#include "policy/match.h"

#define PRICED_PER 1000000
#define COST_LIMIT (UINT64_C(1) << 60)

uint64_t usage_tokens(const struct usage *usage)
{
    return count_beyond(usage->input, usage->cache_read) + usage->output;
}

uint64_t usage_nano_usd(const struct usage *usage, const struct price *price)
{
    uint64_t uncached = count_beyond(usage->input, usage->cache_read + usage->cache_write);
    __uint128_t cost = (__uint128_t)uncached * price->input +
                       (__uint128_t)usage->cache_read * price->cache_read +
                       (__uint128_t)usage->cache_write * price->cache_write +
                       (__uint128_t)usage->output * price->output;
    cost = (cost + PRICED_PER - 1) / PRICED_PER;
    return cost > COST_LIMIT ? COST_LIMIT : (uint64_t)cost;
}

void price_raise(struct price *price, const struct price *other)
{
    price->model = price->model ? price->model : other->model;
    price->input = count_max(price->input, other->input);
    price->cache_read = count_max(price->cache_read, other->cache_read);
    price->cache_write = count_max(price->cache_write, other->cache_write);
    price->output = count_max(price->output, other->output);
}

static const struct price *find_price(const struct inference *inference, struct slice model)
{
    for (size_t i = 0; i < inference->prices.count; i++)
        if (name_matches(inference->prices.items[i].model, model))
            return &inference->prices.items[i];
    return NULL;
}

bool price_include_model(struct price *price, const struct policy *policy, struct slice model)
{
    /* A budget may rest on its own policy's prices or a ceiling's, never on those beneath it. */
    bool is_wanted = false;
    for (; policy; policy = policy->ceiling) {
        const struct price *stated = find_price(&policy->inference, model);
        if (stated)
            price_raise(price, stated);
        is_wanted = !stated && (is_wanted || policy->inference.budget.limits_usd);
    }
    return !is_wanted;
}
