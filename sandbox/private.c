#include "sandbox/private.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "sandbox/mounts.h"

static bool is_mount(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->mounts.count; i++)
        if (strcmp(view->mounts.items[i].path, path) == 0)
            return true;
    return false;
}

static bool check_entry(const struct view *view, const char *folder, int fd, const char *name,
                        struct error *error)
{
    struct stat status;
    if (fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT || errno == EACCES ||
               fail_errno(error, "cannot examine %s/%s", folder, name);
    bool is_folder = S_ISDIR(status.st_mode);
    mode_t needed = is_folder ? S_IROTH | S_IXOTH : S_IROTH;
    bool is_public = (status.st_mode & needed) == needed;
    if (is_public && !is_folder)
        return true;
    SCOPED(text_free) char *path = memory_format("%s/%s", folder, name);
    if (is_mount(view, path))
        return true;
    if (is_public)
        return private_files_hide(view, path, error);
    return mount_hide(path, is_folder, error) || errno == ENOENT;
}

bool private_files_hide(const struct view *view, const char *folder, struct error *error)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || errno == EACCES || fail_errno(error, "cannot search %s", folder);
    bool is_done = true;
    for (const struct dirent *entry; is_done && (entry = readdir(listing));)
        if (entry->d_type != DT_LNK && strcmp(entry->d_name, ".") != 0 &&
            strcmp(entry->d_name, "..") != 0)
            is_done = check_entry(view, folder, dirfd(listing), entry->d_name, error);
    closedir(listing);
    return is_done;
}
