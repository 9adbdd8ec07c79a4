#include <criterion/criterion.h>
#include <jansson.h>

#include "proxy/json/edit.h"
#include "proxy/json/picker.h"
#include "tests/unit/property.h"

static struct json_document document;
static struct error error;

static void tidy(void)
{
    json_document_free(&document);
}

TestSuite(json, .fini = tidy);

static bool parses(struct slice text)
{
    tidy();
    return json_parse(&document, text, 8, &error);
}

static struct json root_of(const char *text)
{
    cr_assert(parses(slice_of(text)), "%s: %s", text, error.text);
    return document.root;
}

Test(json, accepts_the_grammar_and_nothing_else)
{
    static const char *const good[] = {"0",
                                       "-0.5e+10",
                                       " null\n",
                                       "\"\\u00e9\\/\xc3\xa9\"",
                                       "[]",
                                       "[[[[[[[[]]]]]]]]",
                                       "{\"a\" : [1 , true]}",
                                       "\"\\ud800\""};
    static const char *const bad[] = {"",
                                      " ",
                                      "01",
                                      "1.",
                                      ".5",
                                      "+1",
                                      "1e",
                                      "NaN",
                                      "tru",
                                      "[1,]",
                                      "{\"a\":1,}",
                                      "{a:1}",
                                      "{\"a\"}",
                                      "[1 2]",
                                      "{} {}",
                                      "'a'",
                                      "\"a",
                                      "\"\\x\"",
                                      "\"\\u12\"",
                                      "\"\n\"",
                                      "/**/1",
                                      "[1}",
                                      "\xef\xbb\xbf{}",
                                      "[[[[[[[[[]]]]]]]]]",
                                      "\"\xc3\"",
                                      "\"\xe2\x82\\n\"",
                                      "\"\xf0\x9f\x98\"",
                                      "{\"\xc1\xadodel\":1}",
                                      "\"\\"};
    for (size_t i = 0; i < COUNT(good); i++)
        root_of(good[i]);
    for (size_t i = 0; i < COUNT(bad); i++)
        cr_expect_not(parses(slice_of(bad[i])), "%s", bad[i]);
    cr_expect_not(parses(SLICE("{}\0")));
}

Test(json, an_error_gives_the_place_and_none_of_the_text)
{
    cr_assert_not(parses(SLICE("{\"private\": oops}")));
    cr_expect_str_eq(error.text, "expected a value, at byte 12");
}

Test(json, every_byte_is_classed_rightly_at_every_place_in_a_block)
{
    char text[200];
    for (size_t place = 1; place < 140; place++) {
        for (unsigned byte = 0; byte < 256; byte++) {
            memset(text, 'x', sizeof text);
            text[0] = text[sizeof text - 1] = '"';
            text[place] = (char)byte;
            bool is_plain = byte >= 0x20 && byte != '"' && byte != '\\';
            if (parses(slice_make(text, sizeof text)) != is_plain)
                cr_assert_fail("byte %u at %zu", byte, place);
        }
    }
}

Test(json, a_judged_key_has_one_spelling)
{
    static const char *const ambiguous[] = {"{\"max_tokens\":1,\"max_tokens\":2}",
                                            "{\"max_tokens\":1,\"Max_Tokens\":2}",
                                            "{\"MAX_TOKENS\":2}",
                                            "{\"max_t\\u006fkens\":2}",
                                            "{\"maxTokens\":2}",
                                            "{\"max-tokens\":2}",
                                            "{\"max_tokens\\u0000x\":2}",
                                            "{\"max_to\342\204\252ens\":2}",
                                            "{\"max_token\\u017f\":2}"};
    for (size_t i = 0; i < COUNT(ambiguous); i++) {
        json_get(root_of(ambiguous[i]), "max_tokens");
        cr_expect_not_null(document.ambiguous_key, "%s", ambiguous[i]);
    }
    struct json found = json_get(
        root_of("{\"a\":1,\"a\":2,\"b\":{\"max_tokens\":3},\"max_tokens2\":4,\"max_tokens\":5}"),
        "max_tokens");
    cr_expect(slice_is(found.text, "5"));
    cr_expect_null(document.ambiguous_key);
}

Test(json, protobuf_keys_have_two_spellings_but_not_at_once)
{
    cr_expect(json_is_set(json_get_proto(root_of("{\"max_tokens\":1}"), "maxTokens")));
    cr_expect_null(document.ambiguous_key);
    json_get_proto(root_of("{\"max_tokens\":1,\"maxTokens\":2}"), "maxTokens");
    cr_expect_not_null(document.ambiguous_key);
}

Test(json, strings_and_counts_are_decoded)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct json string = root_of("\"a\\n\\u00e9\\ud83d\\ude00\\ud800\\\"\"");
    cr_expect(slice_is(json_decoded(string, &arena), "a\n\xc3\xa9\xf0\x9f\x98\x80\xef\xbf\xbd\""));
    cr_expect(json_string_is(root_of("\"\\u0061b\""), "ab"));
    cr_expect_not(json_string_is(root_of("\"abc\""), "ab"));
    uint64_t count;
    cr_expect(json_to_count(root_of("99999999999999999999999"), &count) && count == UINT64_MAX);
    cr_expect_not(json_to_count(root_of("1e3"), &count));
    cr_expect_not(json_to_count(root_of("-1"), &count));
}

static void add_random(struct dice *dice, struct buf *out, unsigned depth)
{
    static const char *const scalars[] = {"null", "true", "false", "-12", "0.5"};
    static const char *const pieces[] = {"\\\\", "\\\"", "]}", "\\u0041", "\xc3\xa9", "plain text"};
    size_t kind = dice_roll(dice, depth ? 4 : 2), count = dice_roll(dice, kind == 1 ? 30 : 5);
    buf_add_text(out, dice_roll(dice, 4) ? "" : " \n");
    if (kind == 0) {
        buf_add_text(out, scalars[dice_roll(dice, COUNT(scalars))]);
        return;
    }
    buf_add_byte(out, " \"[{"[kind]);
    for (size_t i = 0; i < count; i++) {
        if (kind == 1) {
            buf_add_text(out, pieces[dice_roll(dice, COUNT(pieces))]);
            continue;
        }
        buf_add_text(out, i ? " ," : "");
        if (kind == 3)
            buf_printf(out, "\"k%zu\" :", i);
        add_random(dice, out, depth - 1);
    }
    buf_add_byte(out, " \"]}"[kind]);
}

static json_t *load(struct slice text)
{
    return json_loadb(text.ptr, text.len, JSON_DECODE_ANY, NULL);
}

/* Edits at random, and returns what the value should then be. */
static json_t *edit_at_random(struct dice *dice, struct json_edits *edits, struct json value)
{
    if (value.type < JSON_IS_ARRAY)
        return load(value.text);
    json_t *expected = value.type == JSON_IS_ARRAY ? json_array() : json_object();
    for (struct json_cursor item = {0}; json_next(value, &item);) {
        json_t *member = edit_at_random(dice, edits, item.value);
        size_t action = dice_roll(dice, 5);
        if (action < 2)
            json_decref(member);
        if (action == 0) {
            json_remove(edits, &item);
            continue;
        }
        if (action == 1) {
            json_replace(edits, item.value, SLICE("7"));
            member = json_integer(7);
        }
        if (value.type == JSON_IS_ARRAY)
            json_array_append_new(expected, member);
        else
            json_object_setn_new(expected, json_raw(item.key).ptr, json_raw(item.key).len, member);
    }
    if (value.type == JSON_IS_OBJECT && dice_roll(dice, 3) == 0) {
        json_append(edits, value, SLICE("\"new\":null"));
        json_object_set_new(expected, "new", json_null());
    }
    return expected;
}

Test(json, walks_and_edits_agree_with_jansson)
{
    struct dice dice = {1};
    for (int round = 0; round < 3000; round++) {
        SCOPED(buf_free) struct buf text = {0};
        SCOPED(buf_free) struct buf edited = {0};
        SCOPED(json_edits_free) struct json_edits edits = {0};
        add_random(&dice, &text, 4);
        json_t *expected = edit_at_random(&dice, &edits, root_of(buf_text(&text)));
        json_edits_apply(&edits, buf_slice(&text), &edited);
        json_t *actual = load(buf_slice(&edited));
        cr_assert(json_equal(expected, actual), "%s\n%s", buf_text(&text), buf_text(&edited));
        json_decref(expected);
        json_decref(actual);
    }
}

Test(json, a_text_too_dense_to_index_is_still_read_rightly)
{
    SCOPED(buf_free) struct buf text = {0};
    buf_add_text(&text, "{\"a\":");
    for (int i = 0; i < 400; i++)
        buf_add_byte(&text, i < 200 ? '[' : ']');
    buf_printf(&text, ",\"b\":[\"%0100d\\\"]\"],\"c\":1}", 0);
    cr_assert(json_parse(&document, buf_slice(&text), 256, &error));
    cr_expect_leq(buf_len(&document.index), buf_len(&text));
    cr_expect(slice_is(json_get(document.root, "c").text, "1"));
}

static void note_pick(void *context, const struct pick *pick, struct json value)
{
    buf_printf(context, "%s=%.*s;", pick->outer ? pick->outer : "", SLICE_ARGS(value.text));
}

Test(json, the_picker_follows_structure_under_any_chunking)
{
    static const struct pick picks[] = {{NULL, "usage"}, {"x", "usage"}, {0}};
    static const char text[] =
        "[{\"text\":\"\\\"usage\\\":{\\\\\",\"usage\":null,\"k\":\"usage\",\"deep\":{\"usage\":{}},"
        "\"x\":[{\"usage\":{}}],\"usages\":{},\"usage\" : {\"a\":{\"b\":\"}\"}}},"
        "{\"x\":{\"usage\":{\"n\":1}}}]";
    struct dice dice = {2};
    for (int round = 0; round < 200; round++) {
        SCOPED(buf_free) struct buf found = {0};
        struct picker picker = {.picks = picks, .found = note_pick, .context = &found};
        for (struct slice rest = slice_of(text); rest.len;)
            picker_feed(&picker, dice_piece(&dice, &rest));
        picker_reset(&picker);
        cr_assert_str_eq(buf_text(&found), "={\"a\":{\"b\":\"}\"}};x={\"n\":1};");
    }
}

Test(json, the_picker_passes_over_a_value_too_long_to_hold)
{
    static const struct pick picks[] = {{NULL, "usage"}, {0}};
    SCOPED(buf_free) struct buf found = {0};
    struct picker picker = {.picks = picks, .found = note_pick, .context = &found};
    picker_feed(&picker, SLICE("{\"usage\":{\"a\":\""));
    for (int i = 0; i < 20000; i++)
        picker_feed(&picker, SLICE("0123456789"));
    cr_expect_eq(picker.value.capacity, 0);
    picker_feed(&picker, SLICE("\"}}{\"usage\":{}}"));
    cr_expect_str_eq(buf_text(&found), "={};");
}
