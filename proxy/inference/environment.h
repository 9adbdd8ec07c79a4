/* The variables by which unmodified SDKs find the gateway's providers. */
#pragma once

#include "policy/policy.h"

/* For each API that a provider speaks: its SDKs' base-URL variables and key variables, in `arena`.
 * `placeholders` pairs each secret's name with its placeholder. A name that is among them is left
 * out of the result, so the two lists never clash. Empty without an `inference` section. */
struct pairs inference_environment(const struct policy *policy, const struct pairs *placeholders,
                                   struct arena *arena);
