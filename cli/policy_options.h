/* Rows for the tables of the commands that load a policy, so that all describe them alike. */
#pragma once

#define POLICY_OPTION                                                                              \
    {                                                                                              \
        .name = "policy", .letter = 'p', .value = "FILE", .help = "the policy",                    \
        .is_required = true                                                                        \
    }
#define CEILING_OPTION                                                                             \
    {                                                                                              \
        .name = "ceiling", .value = "FILE",                                                        \
        .help = "a policy that every request must pass as well"                                    \
    }
