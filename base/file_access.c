#include "base/file_access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

/* Debian 12's headers stop short of these. */
#define ACCESS_REFER (UINT64_C(1) << 13)
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)

static uint64_t rights_for(const struct file_grant *grant, bool is_folder)
{
    uint64_t rights = LANDLOCK_ACCESS_FS_READ_FILE | (is_folder ? LANDLOCK_ACCESS_FS_READ_DIR : 0);
    if (grant->is_writable)
        rights |= LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE;
    if (grant->is_writable && is_folder)
        rights |= LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR |
                  LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR | ACCESS_REFER;
    return rights;
}

static bool add_grant(int ruleset, uint64_t handled, const struct file_grant *grant)
{
    SCOPED(fd_close) int fd = open(grant->path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return errno == ENOENT;
    struct landlock_path_beneath_attr rule = {
        .allowed_access = rights_for(grant, S_ISDIR(status.st_mode)) & handled, .parent_fd = fd};
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

bool file_access_limit(const struct file_grant *grants, size_t count, struct error *error)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 1)
        return true;
    struct landlock_ruleset_attr attributes = {
        .handled_access_fs = (ACCESS_REFER - 1) | (version >= 2 ? ACCESS_REFER : 0) |
                             (version >= 3 ? ACCESS_TRUNCATE : 0)};
    SCOPED(fd_close)
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    if (ruleset < 0)
        return fail_errno(error, "cannot make a Landlock ruleset");
    for (size_t i = 0; i < count; i++)
        if (!add_grant(ruleset, attributes.handled_access_fs, &grants[i]))
            return fail_errno(error, "cannot keep access to %s", grants[i].path);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_landlock_restrict_self, ruleset, 0) != 0)
        return fail_errno(error, "cannot enter a Landlock ruleset");
    return true;
}
