#include "proxy/coding/coding.h"

#include <criterion/criterion.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "tests/unit/property.h"

static struct buf plain, packed, out;

static void tidy(void)
{
    buf_free(&plain);
    buf_free(&packed);
    buf_free(&out);
}

TestSuite(coding, .fini = tidy);

static void add_packed(enum coding coding, struct slice text)
{
    size_t room = text.len + 256;
    char *to = buf_reserve(&packed, room);
    if (coding == CODING_ZSTD) {
        buf_commit(&packed, ZSTD_compress(to, room, text.ptr, text.len, 1));
        return;
    }
    z_stream stream = {.next_in = (const Bytef *)text.ptr,
                       .avail_in = text.len,
                       .next_out = (Bytef *)to,
                       .avail_out = room};
    cr_assert_eq(deflateInit2(&stream, 1, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY), Z_OK);
    cr_assert_eq(deflate(&stream, Z_FINISH), Z_STREAM_END);
    buf_commit(&packed, stream.total_out);
    deflateEnd(&stream);
}

/* In two members, as a stream that was flushed may be. */
static void prepare(enum coding coding)
{
    tidy();
    for (int i = 0; i < 30000; i++)
        buf_printf(&plain, "line %d\n", i % 700);
    add_packed(coding, slice_head(buf_slice(&plain), 1000));
    add_packed(coding, slice_from(buf_slice(&plain), 1000));
}

static enum decoded decode(enum coding coding, struct slice input, size_t limit)
{
    buf_clear(&out);
    return coding_decode(coding, input, limit, &out);
}

Test(coding, names)
{
    cr_expect_eq(coding_from_name(SLICE("")), CODING_IDENTITY);
    cr_expect_eq(coding_from_name(SLICE("GZip")), CODING_GZIP);
    cr_expect_eq(coding_from_name(SLICE("zstd")), CODING_ZSTD);
    cr_expect_eq(coding_from_name(SLICE("br")), CODING_UNKNOWN);
    cr_expect_eq(coding_from_name(SLICE("gzip, gzip")), CODING_UNKNOWN);
}

Test(coding, a_whole_body_is_decoded_up_to_the_limit_and_no_further)
{
    for (enum coding coding = CODING_GZIP; coding <= CODING_ZSTD; coding++) {
        prepare(coding);
        cr_expect_eq(decode(coding, buf_slice(&packed), buf_len(&plain)), DECODED_OK);
        cr_expect(strcmp(buf_text(&out), buf_text(&plain)) == 0);
        cr_expect_eq(decode(coding, buf_slice(&packed), buf_len(&plain) - 1), DECODED_TOO_LARGE);
        cr_expect_eq(decode(coding, buf_slice(&packed), 100), DECODED_TOO_LARGE);
        cr_expect_leq(buf_len(&out), 101);
    }
}

Test(coding, a_body_that_is_cut_or_followed_by_junk_is_damaged)
{
    for (enum coding coding = CODING_GZIP; coding <= CODING_ZSTD; coding++) {
        prepare(coding);
        struct slice cut = slice_head(buf_slice(&packed), buf_len(&packed) - 1);
        cr_expect_eq(decode(coding, cut, MIB), DECODED_DAMAGED);
        cr_expect_eq(decode(coding, SLICE(""), MIB), DECODED_DAMAGED);
        buf_add_text(&packed, "x");
        cr_expect_eq(decode(coding, buf_slice(&packed), MIB), DECODED_DAMAGED);
    }
}

Test(coding, a_zstd_frame_may_not_ask_for_a_huge_window)
{
    cr_expect_eq(decode(CODING_ZSTD, SLICE("\x28\xb5\x2f\xfd\x00\x68\x09\x00\x00x"), 9),
                 DECODED_OK);
    cr_expect_eq(decode(CODING_ZSTD, SLICE("\x28\xb5\x2f\xfd\x00\x70\x09\x00\x00x"), 9),
                 DECODED_DAMAGED);
}

Test(coding, a_stream_is_decoded_in_any_pieces_and_any_room)
{
    struct dice dice = {1};
    for (int round = 0; round < 20; round++) {
        enum coding coding = round % 2 ? CODING_GZIP : CODING_ZSTD;
        prepare(coding);
        SCOPED(decoder_free) struct decoder *decoder = decoder_new(coding);
        for (struct slice rest = buf_slice(&packed); rest.len;) {
            struct slice piece = dice_piece(&dice, &rest);
            size_t room, before;
            do {
                room = 1 + dice_roll(&dice, 5000);
                before = buf_len(&out);
                cr_assert(decoder_read(decoder, &piece, room, &out));
                cr_assert_leq(buf_len(&out) - before, room);
            } while (buf_len(&out) - before == room);
            cr_assert_eq(piece.len, 0);
        }
        cr_assert(decoder_is_finished(decoder));
        cr_assert(strcmp(buf_text(&out), buf_text(&plain)) == 0);
    }
}
