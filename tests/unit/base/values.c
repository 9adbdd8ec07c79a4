#include <criterion/criterion.h>
#include <time.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/encoding.h"
#include "base/text.h"
#include "tests/unit/property.h"

Test(slice, numbers_are_plain_digits_within_their_bound)
{
    uint64_t number = 0;
    cr_assert(slice_to_number(SLICE("18446744073709551615"), UINT64_MAX, &number));
    cr_assert_eq(number, UINT64_MAX);
    const char *wrong[] = {"", "+1", " 1", "1 ", "0x1", "18446744073709551616"};
    for (size_t i = 0; i < COUNT(wrong); i++)
        cr_expect_not(slice_to_number(slice_of(wrong[i]), UINT64_MAX, &number), "%s", wrong[i]);
    cr_assert_not(slice_to_number(SLICE("65536"), 65535, &number));
}

Test(encoding, base64_matches_rfc_4648)
{
    const char *cases[][2] = {{"", ""}, {"f", "Zg=="}, {"fo", "Zm8="}, {"foobar", "Zm9vYmFy"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(buf_free) struct buf out = {0};
        base64_encode(&out, slice_of(cases[i][0]));
        cr_expect_str_eq(buf_text(&out), cases[i][1]);
    }
    SCOPED(buf_free) struct buf out = {0};
    cr_assert_not(base64_decode(&out, SLICE("Zm9v!A==")));
    cr_assert_eq(buf_len(&out), 0);
}

Test(encoding, any_bytes_survive_a_round_trip)
{
    struct dice dice = {1};
    for (int round = 0; round < 500; round++) {
        SCOPED(buf_free) struct buf plain = {0}, coded = {0}, decoded = {0};
        for (size_t left = dice_roll(&dice, 40); left; left--)
            buf_add_byte(&plain, (char)dice_roll(&dice, 256));
        (round % 2 ? base64_encode : percent_encode)(&coded, buf_slice(&plain));
        cr_assert((round % 2 ? base64_decode : percent_decode)(&decoded, buf_slice(&coded)));
        cr_assert(slice_equal(buf_slice(&plain), buf_slice(&decoded)));
    }
}

Test(text, controls_and_bad_bytes_are_escaped)
{
    const struct slice hostile = SLICE("a\"\\\n\x1b\xc3\xa9\xff\xc2\x9b\xc0\xaf");
    SCOPED(buf_free) struct buf json = {0}, shown = {0};
    text_add_json(&json, hostile);
    text_add_printable(&shown, hostile);
    cr_expect_str_eq(buf_text(&json),
                     "\"a\\\"\\\\\\u000a\\u001b\xc3\xa9\\ufffd\\u009b\\ufffd\\ufffd\"");
    cr_expect_str_eq(buf_text(&shown), "a\"\\\\x0a\\x1b\xc3\xa9\\xff\\xc2\\x9b\\xc0\\xaf");
}

Test(clock, the_calendar_agrees_with_the_c_library)
{
    struct dice dice = {2};
    for (int round = 0; round < 5000; round++) {
        time_t seconds = (time_t)dice_roll(&dice, 1U << 30) * 13;
        struct tm parts;
        char expected[64];
        cr_assert(strftime(expected, sizeof expected, "%FT%T.007Z", gmtime_r(&seconds, &parts)));
        SCOPED(buf_free) struct buf text = {0};
        clock_add_rfc3339(&text, seconds * 1000 + 7);
        cr_assert_str_eq(buf_text(&text), expected);
        int64_t parsed = 0;
        cr_assert(clock_parse_time(buf_slice(&text), &parsed));
        cr_assert_eq(parsed, seconds * 1000 + 7);
    }
}

Test(clock, offsets_dates_and_durations_parse)
{
    int64_t ms = 0;
    cr_assert(clock_parse_time(SLICE("1970-01-02T01:00:00+01:00"), &ms) && ms == DAY_MS);
    cr_assert(clock_parse_time(SLICE("1970-01-02"), &ms) && ms == DAY_MS);
    cr_assert_not(clock_parse_time(SLICE("2025-02-29"), &ms));
    cr_assert_not(clock_parse_time(SLICE("2025-01-01T10:00:00"), &ms));
    cr_assert(clock_parse_duration(SLICE("1h30m5ms"), &ms) && ms == 90 * MINUTE_MS + 5);
    cr_assert_not(clock_parse_duration(SLICE("90"), &ms));
    cr_assert_not(clock_parse_duration(SLICE("99999999999999999d"), &ms));
}

static bool range_holds(const char *range, const char *text)
{
    struct cidr cidr;
    struct address address;
    cr_assert(cidr_parse(slice_of(range), &cidr) && address_parse(slice_of(text), &address));
    return cidr_contains(&cidr, &address);
}

Test(address, ranges_hold_what_their_prefix_says)
{
    cr_expect(range_holds("172.16.0.0/12", "172.31.255.255"));
    cr_expect_not(range_holds("172.16.0.0/12", "172.32.0.0"));
    cr_expect(range_holds("fe80::/10", "[febf::1]"));
    cr_expect_not(range_holds("::/0", "192.0.2.1"));
    struct address address;
    cr_expect_not(address_parse(SLICE("0x7f.1"), &address));
    cr_expect_not(address_parse(SLICE("127.0.0.01"), &address));
}
