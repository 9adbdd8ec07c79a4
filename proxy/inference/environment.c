#include "proxy/inference/environment.h"

#include "proxy/inference/dialect.h"
#include "proxy/inference/route.h"

/* SDKs refuse to start without a key, even for a provider that needs none. */
#define NO_KEY "postern-supplies-the-key"

static const char *value_of(const struct pairs *pairs, const char *name)
{
    for (size_t i = 0; name && i < pairs->count; i++)
        if (strcmp(pairs->items[i].name, name) == 0)
            return pairs->items[i].value;
    return NULL;
}

static void add_all(struct arena *arena, struct pairs *pairs, const struct pairs *taken,
                    const char *const *names, const char *value)
{
    for (; *names; names++) {
        if (value_of(taken, *names) || value_of(pairs, *names))
            continue;
        pairs->items = arena_extend(arena, pairs->items, pairs->count, sizeof *pairs->items);
        pairs->items[pairs->count++] = (struct pair){*names, arena_text(arena, slice_of(value))};
    }
}

struct pairs inference_environment(const struct policy *policy, const struct pairs *placeholders,
                                   struct arena *arena)
{
    struct pairs pairs = {0};
    policy = route_policy(policy);
    for (size_t i = 0; policy && i < policy->inference.providers.count; i++) {
        const struct provider *provider = &policy->inference.providers.items[i];
        const struct dialect *dialect = dialect_of(provider->api);
        /* A secret that has the usual variable's name speaks for the API's other variables too. */
        const char *key = value_of(placeholders, dialect->key_variables[0]);
        key = key ? key : value_of(placeholders, provider->secret);
        const char *prefix = dialect->is_prefix_in_base_url ? dialect->prefixes[0] : "";
        add_all(arena, &pairs, placeholders, dialect->url_variables,
                arena_format(arena, "https://" INFERENCE_HOST "%s", prefix));
        add_all(arena, &pairs, placeholders, dialect->key_variables, key ? key : NO_KEY);
    }
    return pairs;
}
