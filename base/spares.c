#include "base/spares.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/random.h"

/* glibc's blocks hold a number of units and a word more. Up to EXACT_UNITS each size has a shelf;
 * beyond, each doubling has STEPS, so that at most an eighth is wasted. */
enum {
    UNIT = 16,
    WORD = 8,
    EXACT_BITS = 6,
    EXACT_UNITS = 1 << EXACT_BITS,
    STEP_BITS = 3,
    STEPS = 1 << STEP_BITS,
    SHELF_COUNT = EXACT_UNITS + 6 * STEPS + 1,
};

/* The seal shows a second free or a write after the first, as the C library's own checks would. */
struct spare {
    struct spare *next;
    uintptr_t seal;
};

static _Thread_local struct {
    uintptr_t key; /* 0 where none are kept */
    size_t bytes;
    struct spare *shelves[SHELF_COUNT];
} kept;

static size_t size_on(size_t shelf)
{
    if (shelf < EXACT_UNITS)
        return shelf * UNIT + WORD;
    size_t doublings = (shelf - EXACT_UNITS) / STEPS, step = (shelf - EXACT_UNITS) % STEPS;
    return ((STEPS + step) << (doublings + EXACT_BITS - STEP_BITS)) * UNIT + WORD;
}

/* The last shelf whose size is at most this, which is at least WORD. */
static size_t shelf_within(size_t size)
{
    size_t units = (size - WORD) / UNIT;
    if (units < EXACT_UNITS)
        return units;
    size_t bits = (size_t)(63 - __builtin_clzll(units));
    return EXACT_UNITS + (bits - EXACT_BITS) * STEPS + (units >> (bits - STEP_BITS)) - STEPS;
}

/* The first shelf whose size is at least this. */
static size_t shelf_holding(size_t size)
{
    return shelf_within(size_max(size, sizeof(struct spare)) - 1) + 1;
}

static uintptr_t seal_of(const struct spare *spare)
{
    return (kept.key ^ (uintptr_t)spare->next) + (uintptr_t)spare;
}

static void *take_from(size_t shelf)
{
    struct spare *spare = kept.shelves[shelf];
    if (spare->seal != seal_of(spare))
        die("memory was written after it was freed");
    kept.shelves[shelf] = spare->next;
    kept.bytes -= size_on(shelf);
    *(volatile struct spare *)spare = (struct spare){0}; /* even before a free() */
    return spare;
}

/* All go, so that the sizes of a past burst do not crowd out those in use. */
static void release_all(void)
{
    for (size_t shelf = 0; shelf < SHELF_COUNT; shelf++)
        while (kept.shelves[shelf])
            free(take_from(shelf));
}

void spares_keep(void)
{
    if (kept.key)
        return;
    random_fill(&kept.key, sizeof kept.key);
    kept.key |= 1;
}

void *spares_take(size_t size)
{
    if (!kept.key || size > SPARES_LARGEST)
        return malloc(size_max(size, 1));
    size_t shelf = shelf_holding(size);
    return kept.shelves[shelf] ? take_from(shelf) : malloc(size_on(shelf));
}

void *spares_resize(void *old, size_t size)
{
    if (!kept.key || size > SPARES_LARGEST)
        return realloc(old, size_max(size, 1));
    void *memory = spares_take(size);
    if (memory && old) {
        memcpy(memory, old, size_min(size, malloc_usable_size(old)));
        spares_give(old);
    }
    return memory;
}

void spares_give(void *memory)
{
    size_t size = kept.key && memory ? malloc_usable_size(memory) : 0;
    if (size < size_on(1) || size >= size_on(SHELF_COUNT)) {
        free(memory);
        return;
    }
    struct spare *spare = memory;
    if (spare->seal == seal_of(spare))
        die("memory was freed twice");
    size_t shelf = shelf_within(size);
    if (kept.bytes + size_on(shelf) > SPARES_LIMIT)
        release_all();
    spare->next = kept.shelves[shelf];
    spare->seal = seal_of(spare);
    kept.shelves[shelf] = spare;
    kept.bytes += size_on(shelf);
}

size_t spares_size(void)
{
    return kept.bytes;
}

static void *openssl_take(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return size ? spares_take(size) : NULL;
}

static void openssl_give(void *memory, const char *file, int line)
{
    (void)file, (void)line;
    spares_give(memory);
}

static void *openssl_resize(void *old, size_t size, const char *file, int line)
{
    if (size)
        return spares_resize(old, size);
    openssl_give(old, file, line);
    return NULL;
}

void spares_serve_role(void)
{
#ifndef __SANITIZE_ADDRESS__
    spares_keep();
#endif
    /* It refuses once it has allocated, and then only goes on with malloc(). */
    (void)CRYPTO_set_mem_functions(openssl_take, openssl_resize, openssl_give);
}
