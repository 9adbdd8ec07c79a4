/* Preloaded, it counts calls for heap memory, by all processes together, in the uint64 that the
 * file COUNT_FILE holds. The file is mapped at the start, since a confined role could not open it
 * later. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef COUNT_FILE
#define COUNT_FILE "count"
#endif

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static atomic_uint_least64_t *calls;

__attribute__((constructor)) static void map_count(void)
{
    int fd = open(COUNT_FILE, O_RDWR | O_CLOEXEC);
    void *mapped = mmap(NULL, sizeof *calls, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    calls = mapped == MAP_FAILED ? NULL : mapped;
    close(fd);
}

static void *counted(void *memory)
{
    if (calls)
        atomic_fetch_add(calls, 1);
    return memory;
}

void *malloc(size_t size)
{
    return counted(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return counted(__libc_calloc(count, size));
}

void *realloc(void *old, size_t size)
{
    return counted(__libc_realloc(old, size));
}

int posix_memalign(void **memory, size_t alignment, size_t size)
{
    *memory = counted(__libc_memalign(alignment, size));
    return *memory ? 0 : ENOMEM;
}
