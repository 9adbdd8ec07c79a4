/* A hash table from bytes to pointers, seeded per process so that keys cannot be chosen to collide.
 * Zero is an empty table. It copies its keys, and owns none of its values, which are never NULL. */
#pragma once

#include "base/slice.h"

struct table {
    struct table_entry **buckets;
    size_t bucket_count, count;
};

void *table_get(const struct table *table, struct slice key);
void table_put(struct table *table, struct slice key, void *value);
/* Returns the value that was there, or NULL. */
void *table_remove(struct table *table, struct slice key);

/* Start with a zeroed cursor. Only the entry last returned may be removed meanwhile. */
struct table_cursor {
    size_t bucket;
    struct table_entry *next;
    struct slice key;
};
void *table_next(const struct table *table, struct table_cursor *cursor);

void table_free(struct table *table);
