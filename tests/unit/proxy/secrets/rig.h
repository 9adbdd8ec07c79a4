/* A keyring made from policy text, for the unit tests and the fuzz target. */
#pragma once

#include <stdlib.h>

#include "config/load.h"
#include "proxy/secrets/inject.h"
#include "proxy/secrets/scrub.h"

struct rig {
    struct arena arena;
    struct policy *policy;
    struct keyring *keyring;
};

static inline const char *rig_placeholder_of(struct rig *rig, const struct binding *binding,
                                             enum secret_part part)
{
    SCOPED(secret_free) struct secret *key = secret_new(SLICE("the rig's key"));
    return placeholder_make(key, binding, part, &rig->arena);
}

/* Loads the first policy, or reloads. */
static inline void rig_load(struct rig *rig, const char *text)
{
    SCOPED(report_free) struct report report = {0};
    struct policy *policy = policy_load(&(struct policy_request){.text = slice_of(text)}, &report);
    if (!policy) {
        report_print(&report, false);
        abort();
    }
    size_t count = policy->secrets.count * PART_COUNT;
    struct slice *placeholders = arena_new(&rig->arena, count, sizeof *placeholders);
    for (size_t i = 0; i < count; i++)
        placeholders[i] = slice_of(
            rig_placeholder_of(rig, &policy->secrets.items[i / PART_COUNT], i % PART_COUNT));
    rig->keyring = rig->keyring ? rig->keyring : keyring_new();
    keyring_configure(rig->keyring, policy, placeholders);
    policy_free(&rig->policy);
    rig->policy = policy;
}

static inline void rig_set_part(struct rig *rig, const char *name, enum secret_part part,
                                const char *value)
{
    if (!keyring_set(rig->keyring, slice_of(name), part, slice_of(value), SLICE("it is down")))
        abort();
}

static inline void rig_set(struct rig *rig, const char *name, const char *value)
{
    rig_set_part(rig, name, PART_VALUE, value);
}

/* Replaces <NAME> with that secret's placeholder; for AWS, with its access key id's. */
static inline struct slice rig_expand(struct rig *rig, struct slice text)
{
    SCOPED(buf_free) struct buf out = {0};
    for (struct slice before, name, after; text.len;) {
        bool has_mark = slice_cut(text, '<', &before, &text);
        const struct binding *binding =
            slice_cut(text, '>', &name, &after) ? policy_binding(rig->policy, name) : NULL;
        buf_add(&out, before);
        if (binding) {
            buf_add_text(&out, rig_placeholder_of(rig, binding,
                                                  binding->aws ? PART_ACCESS_KEY_ID : PART_VALUE));
            text = after;
        } else if (has_mark) {
            buf_add_byte(&out, '<');
        }
    }
    return arena_copy(&rig->arena, buf_slice(&out));
}

static inline void rig_free(struct rig *rig)
{
    keyring_free(rig->keyring);
    policy_free(&rig->policy);
    arena_free(&rig->arena);
    *rig = (struct rig){0};
}
