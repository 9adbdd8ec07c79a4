/* Which of the host's paths a ceiling lets a policy show. */
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "config/validate.h"

/* Where a path leads on the host, through every symlink that is there now; NULL if unclear. */
static const char *resolve(struct arena *arena, const char *path)
{
    const char *home = getenv("HOME"), *missing = "";
    if (path[0] == '~' && (!home || (path[1] && path[1] != '/')))
        return NULL;
    char *existing = path[0] == '~' ? arena_format(arena, "%s%s", home, path + 1)
                                    : arena_format(arena, "%s%s", path[0] == '/' ? "" : "./", path);
    for (;;) {
        SCOPED(text_free) char *real = realpath(existing[0] ? existing : "/", NULL);
        if (real)
            return arena_format(arena, "%s%s", missing[0] && !real[1] ? "" : real, missing);
        char *slash = strrchr(existing, '/'), target;
        if (!slash || strcmp(slash, "/..") == 0 || readlink(existing, &target, 1) >= 0)
            return NULL;
        if (strcmp(slash, "/") != 0 && strcmp(slash, "/.") != 0)
            missing = arena_format(arena, "%s%s", slash, missing);
        *slash = '\0';
    }
}

static bool lies_within(struct arena *arena, const char *path, const struct strings *folders)
{
    for (size_t i = 0; i < folders->count; i++) {
        const char *folder = resolve(arena, folders->items[i]);
        if (folder && path_is_within(path, folder))
            return true;
    }
    return false;
}

/* What `run` shows anyway: the working directory, but for its .git and unless it holds the home. */
static bool is_shown_anyway(struct arena *arena, const char *path, bool is_write)
{
    const char *here = resolve(arena, "."), *home = resolve(arena, "~");
    if (!is_write && path_is_within(path, "/usr"))
        return true;
    if (!here || !path_is_within(path, here) || (home && path_is_within(home, here)))
        return false;
    return !is_write || !strstr(arena_format(arena, "%s/", path + strlen(here)), "/.git/");
}

bool ceiling_shows(const struct policy *ceiling, const char *path, bool is_write)
{
    const struct filesystem *limit = &ceiling->filesystem;
    SCOPED(arena_free) struct arena arena = {0};
    const char *real = resolve(&arena, path);
    if (!real || lies_within(&arena, real, &limit->deny))
        return false;
    if (lies_within(&arena, real, &limit->write))
        return true;
    if (lies_within(&arena, real, &limit->read))
        return !is_write;
    return is_shown_anyway(&arena, real, is_write);
}
