/* Decoding keeps to its limit, whatever the input claims. */
#include "proxy/coding/coding.h"

#include <stdlib.h>

#define LIMIT (256 * KIB)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (enum coding coding = CODING_GZIP; coding <= CODING_ZSTD; coding++) {
        SCOPED(buf_free) struct buf out = {0};
        enum decoded result = coding_decode(coding, slice_make(data, size), LIMIT, &out);
        if (buf_len(&out) > LIMIT + (result != DECODED_OK))
            abort();
    }
    return 0;
}
