#include <criterion/criterion.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/loop.h"
#include "base/table.h"
#include "tests/unit/property.h"

Test(buf, bytes_leave_in_the_order_that_they_came)
{
    struct dice dice = {3};
    for (int wipes = 0; wipes < 2; wipes++) {
        SCOPED(buf_free) struct buf buf = {.wipes = wipes};
        size_t added = 0, taken = 0;
        for (int round = 0; round < 2000; round++) {
            for (size_t left = dice_roll(&dice, 600); left; left--)
                buf_add_byte(&buf, (char)(added++ % 251));
            struct slice front = slice_head(buf_slice(&buf), dice_roll(&dice, 620));
            bool is_in_order = true;
            for (size_t i = 0; i < front.len; i++)
                is_in_order &= front.ptr[i] == (char)(taken++ % 251);
            cr_assert(is_in_order);
            buf_consume(&buf, front.len);
        }
        cr_assert_eq(buf_len(&buf), added - taken);
    }
}

Test(buf, one_that_wipes_leaves_no_copy_behind_when_it_slides)
{
    SCOPED(buf_free) struct buf buf = {.wipes = true};
    memset(buf_reserve(&buf, 200), 'x', 200);
    buf_commit(&buf, 200);
    buf_add_text(&buf, "key");
    buf_consume(&buf, 200);
    const char *before = buf.memory;
    buf_reserve(&buf, 100);
    cr_assert(buf.memory == before && slice_is(buf_slice(&buf), "key"));
    cr_assert_eq(slice_find(slice_make(buf.memory + 3, 200), SLICE("key")), NOT_FOUND);
}

Test(arena, a_list_keeps_its_items_as_it_grows)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct strings list = {0};
    for (int i = 0; i < 1000; i++)
        strings_add(&arena, &list, arena_format(&arena, "item %d", i));
    cr_assert_str_eq(list.items[0], "item 0");
    cr_assert_str_eq(list.items[999], "item 999");
}

Test(table, it_agrees_with_an_array)
{
    static char values[512];
    bool is_present[COUNT(values)] = {0};
    SCOPED(table_free) struct table table = {0};
    struct dice dice = {4};
    for (int round = 0; round < 5000; round++) {
        size_t at = dice_roll(&dice, COUNT(values));
        struct slice key = slice_make(&at, sizeof at);
        cr_assert_eq(table_get(&table, key), is_present[at] ? &values[at] : NULL);
        is_present[at] = dice_roll(&dice, 3);
        if (is_present[at])
            table_put(&table, key, &values[at]);
        else
            table_remove(&table, key);
    }
    size_t seen = 0;
    for (struct table_cursor cursor = {0}; table_next(&table, &cursor);)
        seen++;
    cr_assert_eq(seen, table.count);
}

static int64_t last_deadline;
static size_t fired;

static void note_firing(struct timer *timer)
{
    cr_assert_leq(timer->deadline, loop_now());
    last_deadline = timer->deadline > last_deadline ? timer->deadline : last_deadline;
    fired++;
}

Test(loop, timers_fire_once_never_early_and_not_when_stopped)
{
    static struct timer timers[300];
    struct dice dice = {5};
    for (size_t i = 0; i < 3 * COUNT(timers); i++)
        timer_start(&timers[i % COUNT(timers)], (int64_t)dice_roll(&dice, 40), note_firing);
    for (size_t i = 0; i < COUNT(timers); i += 3)
        timer_stop(&timers[i]);
    int64_t latest = loop_now() + 40;
    while (loop_now() <= latest)
        loop_turn(10);
    loop_turn(0);
    cr_assert_eq(fired, 200);
    cr_assert_leq(last_deadline, latest);
}
