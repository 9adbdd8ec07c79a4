#include "proxy/inference/usage_chunk.h"

#include <criterion/criterion.h>

#define USAGE "\"usage\":{\"prompt_tokens\":1}"
#define WORD "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}],\"usage\":null}"
#define CHUNK "data: {\"choices\":[ ]," USAGE "}"

static void expect_filtered(const char *stream, const char *expected)
{
    for (size_t size = 1; size <= strlen(stream); size++) {
        SCOPED(usage_chunk_free) struct usage_chunk_filter filter = {0};
        SCOPED(buf_free) struct buf out = {0};
        for (struct slice rest = slice_of(stream); rest.len;
             rest = slice_from(rest, size_min(size, rest.len)))
            usage_chunk_filter(&filter, slice_head(rest, size), &out);
        usage_chunk_finish(&filter, &out);
        cr_assert_str_eq(buf_text(&out), expected, "in pieces of %zu: %s", size, stream);
    }
}

Test(usage_chunk, is_dropped_whatever_the_pieces_and_line_ends)
{
    expect_filtered(WORD "\n\n" CHUNK "\n\ndata: [DONE]\n\n", WORD "\n\ndata: [DONE]\n\n");
    expect_filtered(WORD "\r\n\r\n" CHUNK "\r\n\r\n: x\r\n", WORD "\r\n\r\n: x\r\n");
    expect_filtered(": x\r" CHUNK "\r\r" WORD, ": x\r" WORD);
    expect_filtered(WORD "\n\ndata:{" USAGE "}", WORD "\n\n");
}

Test(usage_chunk, all_else_passes_unchanged)
{
    static const char *const streams[] = {
        "data: {\"choices\":[{\"finish_reason\":\"stop\"}]," USAGE "}\n\n",
        "data: {\"choices\":[],\"prompt_filter_results\":[],\"usage\":null}\n\n",
        "data: {\"error\":{}," USAGE "}\n\n",
        "data: {\"choices\":[]," USAGE "\n\n",
        "{\"choices\":[]," USAGE "}\n",
        ": " CHUNK "\n\ndat",
    };
    for (size_t i = 0; i < COUNT(streams); i++)
        expect_filtered(streams[i], streams[i]);
}

Test(usage_chunk, holds_only_a_short_unfinished_data_line)
{
    SCOPED(usage_chunk_free) struct usage_chunk_filter filter = {0};
    SCOPED(buf_free) struct buf out = {0};
    usage_chunk_filter(&filter, SLICE(WORD "\n\n{\"a\"\n" WORD), &out);
    cr_expect_str_eq(buf_text(&out), WORD "\n\n{\"a\"\n");
    for (size_t i = 0; i < USAGE_CHUNK_LIMIT; i++)
        usage_chunk_filter(&filter, SLICE(" "), &out);
    cr_expect_eq(buf_len(&filter.line), 0);
    cr_expect_gt(buf_len(&out), USAGE_CHUNK_LIMIT);
}
