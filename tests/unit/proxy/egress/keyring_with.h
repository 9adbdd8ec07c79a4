/* For tests and fuzzers: a keyring that holds one secret. */
#pragma once

#include <stdlib.h>

#include "config/load.h"
#include "proxy/secrets/keyring.h"

static struct policy *test_policy;
static struct keyring *test_keyring;

static inline void free_test_keyring(void)
{
    keyring_free(test_keyring);
    policy_free(&test_policy);
}

/* Made once, and kept for the life of the process. */
static inline struct keyring *keyring_with(const char *secret)
{
    if (test_keyring)
        return test_keyring;
    SCOPED(report_free) struct report report = {0};
    struct policy_request request = {.text =
                                         SLICE("{version: 1, secrets: {KEY: {hosts: [a.test]}}}")};
    const struct slice placeholders[PART_COUNT] = {SLICE("placeholder-0123456789")};
    test_policy = policy_load(&request, &report);
    if (!test_policy || atexit(free_test_keyring) != 0)
        abort();
    test_keyring = keyring_new();
    keyring_configure(test_keyring, test_policy, placeholders);
    if (!keyring_set(test_keyring, SLICE("KEY"), PART_VALUE, slice_of(secret), SLICE("")))
        abort();
    return test_keyring;
}
