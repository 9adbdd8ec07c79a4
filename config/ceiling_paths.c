#include "config/ceiling_paths.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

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

/* The length of the deepest of the folders that holds the path, or 0. */
static size_t depth_in(struct arena *arena, const char *path, const struct strings *folders)
{
    size_t depth = 0;
    for (size_t i = 0; i < folders->count; i++) {
        const char *folder = resolve(arena, folders->items[i]);
        if (folder && path_is_within(path, folder))
            depth = size_max(depth, strlen(folder));
    }
    return depth;
}

/* The same for the working directory, which `run` shows anyway unless it holds the home. */
static size_t depth_in_project(struct arena *arena, const char *path)
{
    const char *here = resolve(arena, "."), *home = resolve(arena, "~");
    bool is_shown = here && !(home && path_is_within(home, here));
    return is_shown && path_is_within(path, here) ? strlen(here) : 0;
}

/* A home that lies there is not shown, and nor is any of it in a container. */
static bool is_in_system(struct arena *arena, const struct policy *ceiling, const char *path)
{
    const char *home = resolve(arena, "~");
    bool is_in_home = home && path_is_within(home, "/usr") && path_is_within(path, home);
    return path_is_within(path, "/usr") && !is_in_home && !ceiling->process.image;
}

/* Naming a socket or a device lets it be used, which showing its folder does not. */
static bool is_special(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

/* As among `run`'s mounts, the deepest entry decides. Naming a part of .git lifts its guard. */
static bool is_writable(struct arena *arena, const struct filesystem *limit, const char *path)
{
    size_t read = depth_in(arena, path, &limit->read), project = depth_in_project(arena, path);
    size_t write = size_max(depth_in(arena, path, &limit->write), project > read ? project : 0);
    return write && write >= read &&
           !strstr(arena_format(arena, "%s/", path + write - 1), "/.git/");
}

bool ceiling_shows(const struct policy *ceiling, const char *path, bool is_write)
{
    const struct filesystem *limit = &ceiling->filesystem;
    SCOPED(arena_free) struct arena arena = {0};
    const char *real = resolve(&arena, path);
    if (!real || depth_in(&arena, real, &limit->deny))
        return false;
    size_t named = size_max(depth_in(&arena, real, &limit->write),
                            is_write ? 0 : depth_in(&arena, real, &limit->read));
    if (is_special(real))
        return named == strlen(real);
    if (is_write)
        return is_writable(&arena, limit, real);
    return named || depth_in_project(&arena, real) || is_in_system(&arena, ceiling, real);
}

bool ceiling_lets_search(const struct policy *ceiling, const char *folder)
{
    SCOPED(arena_free) struct arena arena = {0};
    for (struct slice rest = slice_of(getenv("PATH")), own; slice_next(&rest, ':', &own);)
        if (slice_is(own, folder))
            return true;
    const char *real = resolve(&arena, folder);
    return ceiling->process.image ||
           (real && (depth_in_project(&arena, real) || is_in_system(&arena, ceiling, real) ||
                     strcmp(real, "/bin") == 0 || strcmp(real, "/sbin") == 0));
}

void ceiling_keep_read_only(struct policy *policy)
{
    const struct filesystem *limit = &policy->ceiling->filesystem;
    struct filesystem *own = &policy->filesystem;
    SCOPED(arena_free) struct arena arena = {0};
    for (size_t i = 0; i < limit->read.count; i++) {
        const char *real = resolve(&arena, limit->read.items[i]);
        if (real && !is_writable(&arena, limit, real) &&
            (depth_in_project(&arena, real) || depth_in(&arena, real, &own->write)))
            strings_add(&policy->arena, &own->read, limit->read.items[i]);
    }
}
