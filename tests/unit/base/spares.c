#include "base/spares.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tests/unit/property.h"

#define DIED 125

TestSuite(spares, .init = spares_keep);

Test(spares, every_size_has_room_and_is_used_again)
{
    for (size_t size = 0; size <= SPARES_LARGEST; size++) {
        void *first = spares_take(size);
        size_t room = malloc_usable_size(first);
        cr_assert(room >= size && room <= size + size / 8 + 48, "%zu in %zu", size, room);
        spares_give(first);
        /* The C library would give the block to this call, had it been freed. */
        void *other = malloc(room);
        cr_assert_neq(other, first, "%zu", size);
        free(other);
    }
    void *block = spares_take(5000);
    spares_give(block);
    cr_assert_eq(spares_take(5000), block);
    free(block);
}

struct held {
    char *bytes;
    size_t size;
    char fill;
};

static bool is_filled(const char *bytes, size_t size, char fill)
{
    return size == 0 || (bytes[0] == fill && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static void replace(struct held *held, size_t size, struct dice *dice)
{
    size_t way = dice_roll(dice, 4);
    if (way == 0) {
        held->bytes = memory_resize(held->bytes, size, 1);
        cr_assert(is_filled(held->bytes, size_min(size, held->size), held->fill));
        return;
    }
    (way == 1 ? free : memory_free)(held->bytes);
    held->bytes = way == 2 ? calloc(size + 1, 1) : memory_new(size, 1);
    cr_assert(is_filled(held->bytes, size, 0));
}

Test(spares, blocks_from_anywhere_keep_their_contents)
{
    struct dice dice = {10};
    struct held all[300] = {0};
    for (int turn = 0; turn < 30000; turn++) {
        struct held *held = &all[dice_roll(&dice, COUNT(all))];
        size_t size = dice_roll(&dice, (size_t)1 << dice_roll(&dice, 18));
        cr_assert(is_filled(held->bytes, held->size, held->fill));
        replace(held, size, &dice);
        held->size = size;
        held->fill = (char)turn;
        memset(held->bytes, held->fill, size);
    }
    for (size_t i = 0; i < COUNT(all); i++)
        memory_free(all[i].bytes);
}

Test(spares, no_more_than_the_limit_is_kept)
{
    static void *blocks[4 * SPARES_LIMIT / 4096];
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = spares_take(4096);
    for (size_t i = 0; i < COUNT(blocks); i++)
        spares_give(blocks[i]);
    cr_assert_leq(spares_size(), SPARES_LIMIT);
    cr_assert_gt(spares_size(), 0);
}

static void *give_in_thread(void *block)
{
    spares_give(block);
    return spares_size() ? block : NULL;
}

Test(spares, other_threads_keep_none)
{
    pthread_t thread;
    void *kept = NULL;
    cr_assert_eq(pthread_create(&thread, NULL, give_in_thread, spares_take(100)), 0);
    cr_assert_eq(pthread_join(thread, &kept), 0);
    cr_assert(!kept && spares_size() == 0);
    cr_assert_not_null(give_in_thread(spares_take(100)));
}

Test(spares, a_second_free_ends_the_process, .exit_code = DIED, .init = cr_redirect_stderr)
{
    void *first = spares_take(100), *second = spares_take(100);
    spares_give(first);
    spares_give(second);
    spares_give(first);
}

Test(spares, a_write_after_free_ends_the_process, .exit_code = DIED, .init = cr_redirect_stderr)
{
    char *block = spares_take(100);
    spares_give(block);
    block[0] ^= 16;
    free(spares_take(100));
}
