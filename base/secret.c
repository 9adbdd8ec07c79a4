#include "base/secret.h"

#include <openssl/crypto.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/memory.h"

struct secret {
    size_t length;
    char bytes[];
};

static size_t mapped_size(size_t length)
{
    return sizeof(struct secret) + length + 1;
}

static void protect(void *memory, size_t size)
{
    static bool has_warned;
    bool is_protected = madvise(memory, size, MADV_DONTDUMP) == 0 &&
                        madvise(memory, size, MADV_WIPEONFORK) == 0 && mlock(memory, size) == 0;
    if (!is_protected && !has_warned) {
        has_warned = true;
        say("warning: cannot lock secrets in memory, so they may reach swap; raise `ulimit -l`");
    }
}

struct secret *secret_new_blank(size_t length)
{
    struct secret *secret =
        mmap(NULL, mapped_size(length), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (secret == MAP_FAILED)
        memory_exhausted();
    protect(secret, mapped_size(length));
    secret->length = length;
    return secret;
}

struct secret *secret_new(struct slice value)
{
    struct secret *secret = secret_new_blank(value.len);
    if (value.len)
        memcpy(secret->bytes, value.ptr, value.len);
    return secret;
}

char *secret_bytes(struct secret *secret)
{
    return secret->bytes;
}

struct slice secret_reveal(const struct secret *secret)
{
    return slice_make(secret->bytes, secret->length);
}

bool secret_matches(const struct secret *secret, struct slice candidate)
{
    return secret->length == candidate.len &&
           CRYPTO_memcmp(secret->bytes, candidate.ptr, candidate.len) == 0;
}

void secret_free(struct secret **secret)
{
    if (!*secret)
        return;
    size_t size = mapped_size((*secret)->length);
    explicit_bzero(*secret, size);
    munmap(*secret, size);
    *secret = NULL;
}
