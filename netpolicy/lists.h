/* Comparing lists of names. */
#pragma once

#include "base/arena.h"

/* The same strings in the same order. */
static inline bool strings_are_same(const struct strings *a, const struct strings *b)
{
    for (size_t i = 0; i < a->count && a->count == b->count; i++)
        if (strcmp(a->items[i], b->items[i]) != 0)
            return false;
    return a->count == b->count;
}
