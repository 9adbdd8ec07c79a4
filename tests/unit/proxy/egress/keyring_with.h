/* For tests and fuzzers: a keyring that holds one secret. */
#pragma once

#include <stdlib.h>

#include "config/load.h"
#include "proxy/secrets/keyring.h"

/* Made once, and kept for the life of the process. */
static inline struct keyring *keyring_with(const char *secret)
{
    static struct policy *policy;
    static struct keyring *keyring;
    if (keyring)
        return keyring;
    SCOPED(report_free) struct report report = {0};
    struct policy_request request = {.text =
                                         SLICE("{version: 1, secrets: {KEY: {hosts: [a.test]}}}")};
    const struct slice placeholders[PART_COUNT] = {SLICE("placeholder-0123456789")};
    policy = policy_load(&request, &report);
    if (!policy)
        abort();
    keyring = keyring_new();
    keyring_configure(keyring, policy, placeholders);
    if (!keyring_set(keyring, SLICE("KEY"), PART_VALUE, slice_of(secret), SLICE("")))
        abort();
    return keyring;
}
