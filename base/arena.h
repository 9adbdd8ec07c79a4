/* Many small allocations with one lifetime. Zero is an empty arena. Nothing in it ever moves. */
#pragma once

#include "base/slice.h"

struct arena {
    struct arena_block *block;
    bool wipes; /* set where secrets pass: used memory is cleared on reset and free */
};

/* Zeroed, and aligned for any type. */
MUST_CHECK __attribute__((returns_nonnull)) void *arena_new(struct arena *arena, size_t count,
                                                            size_t size);
/* Copies, each with a NUL after it. */
struct slice arena_copy(struct arena *arena, struct slice bytes);
char *arena_text(struct arena *arena, struct slice bytes);
char *arena_text_or_null(struct arena *arena, const char *text); /* NULL for NULL */
char *arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns an array with the `count` elements of `items` and one zeroed element more. `items` must
 * be NULL or have come from this function: its capacity is implied by `count`. */
MUST_CHECK __attribute__((returns_nonnull)) void *arena_extend(struct arena *arena, void *items,
                                                               size_t count, size_t size);

/* Forgets everything but keeps the first block, so that reuse allocates nothing. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);

/* A list of strings that lives in some arena. */
struct strings {
    const char **items;
    size_t count;
};

/* Appends a copy. The list must have been built by this function alone. */
void strings_add(struct arena *arena, struct strings *list, const char *text);
/* The same, unless `text` is NULL or is there already. */
void strings_add_once(struct arena *arena, struct strings *list, const char *text);
bool strings_contain(const struct strings *list, struct slice text);
