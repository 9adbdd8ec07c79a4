/* HTTP/1.1 in both directions. Any split reads the same, and so does what the codec writes out. */
#include "tests/unit/http/transcript.h"
#include "tests/unit/property.h"

static void check(struct slice bytes, const char *method)
{
    static const struct limits tight = {.head_size = 600, .field_size = 200, .field_count = 12};
    static const struct limits loose = {.head_size = 6000, .field_size = 2000, .field_count = 120};
    struct transcript start = {
        .reader.limits = &tight, .reads_responses = method != NULL, .method = method};
    SCOPED(transcript_free) struct transcript whole = start;
    SCOPED(transcript_free) struct transcript split = start;
    SCOPED(transcript_free) struct transcript again = start;
    struct dice dice = {bytes.len};
    transcript_feed(&whole, bytes, SIZE_MAX);
    while (bytes.len)
        transcript_feed(&split, dice_piece(&dice, &bytes), 1 + dice_roll(&dice, 64));
    again.reader.limits = &loose;
    transcript_feed(&again, slice_head(buf_slice(&whole.rewritten), whole.whole_length), SIZE_MAX);
    if (!slice_equal(buf_slice(&whole.text), buf_slice(&split.text)) ||
        !slice_equal(slice_head(buf_slice(&whole.text), whole.whole_text_length),
                     buf_slice(&again.text)))
        __builtin_trap();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(slice_make(data, size), NULL);
    check(slice_make(data, size), "GET");
    check(slice_make(data, size), "HEAD");
    return 0;
}
