#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

void memory_exhausted(void)
{
    die("out of memory");
}

static void *present(void *memory)
{
    if (!memory)
        memory_exhausted();
    return memory;
}

void *memory_new(size_t count, size_t size)
{
    return present(calloc(size_max(count, 1), size_max(size, 1)));
}

void *memory_resize(void *old, size_t count, size_t size)
{
    return present(reallocarray(old, size_max(count, 1), size_max(size, 1)));
}

char *memory_copy_text(const char *text)
{
    return present(strdup(text));
}

char *memory_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return present(length < 0 ? NULL : text);
}

void text_free(char **text)
{
    free(*text);
    *text = NULL;
}
