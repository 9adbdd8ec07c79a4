#include "base/random.h"

#include <errno.h>
#include <sys/random.h>

#include "base/encoding.h"
#include "base/error.h"

void random_fill(void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = getrandom((char *)bytes + done, count - done, 0);
        if (got < 0 && errno != EINTR)
            die("the kernel gives no random bytes");
        done += got > 0 ? (size_t)got : 0;
    }
}

void random_add_hex(struct buf *out, size_t byte_count)
{
    SCOPED(buf_free) struct buf bytes = {.wipes = true};
    random_fill(buf_reserve(&bytes, byte_count), byte_count);
    buf_commit(&bytes, byte_count);
    hex_encode(out, buf_slice(&bytes));
}
