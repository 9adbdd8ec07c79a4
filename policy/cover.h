/* Whether one pattern or rule takes in all that another does. These may err only towards false. */
#pragma once

#include "policy/policy.h"

bool host_covers(const char *wide, const char *narrow);
/* Whether some host matches both. Unlike the others, it may err towards true. */
bool hosts_overlap(const char *a, const char *b);
/* True with no patterns. */
bool paths_cover(const struct strings *wide, struct slice narrow);
/* Whether `wide` applies to every request that `narrow` does. Hosts are the caller's to compare. */
bool rule_covers(const struct rule *wide, const struct rule *narrow);
