#include "sandbox/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "sandbox/probe.h"

/* Rights that are newer than the headers which postern must build with. */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_RESOLVE_UNIX (UINT64_C(1) << 16)
#define ABI_REFER 2
#define ABI_TRUNCATE 3

#define ACCESS_FIRST_ABI ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)
#define ACCESS_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_CHANGE_FILE (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)
#define ACCESS_WRITE                                                                               \
    ((ACCESS_FIRST_ABI | LANDLOCK_ACCESS_FS_REFER | ACCESS_TRUNCATE) & ~LANDLOCK_ACCESS_FS_EXECUTE)
#define ACCESS_OF_FILES                                                                            \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | ACCESS_CHANGE_FILE |              \
     ACCESS_RESOLVE_UNIX)

static const char *const loaders[] = {"/lib*/ld-*.so*", "/usr/lib*/ld-*.so*"};
static const struct {
    const char *path;
    uint64_t access;
} own_places[] = {
    {"/", LANDLOCK_ACCESS_FS_READ_DIR},
    {SANDBOX_OWN_FOLDER, ACCESS_READ},
    {"/proc", ACCESS_READ | ACCESS_CHANGE_FILE},
    {"/dev/null", ACCESS_WRITE},
    {"/dev/zero", ACCESS_WRITE},
    {"/dev/full", ACCESS_WRITE},
    {"/dev/random", ACCESS_WRITE},
    {"/dev/urandom", ACCESS_WRITE},
    {"/dev/tty", ACCESS_WRITE},
    {"/dev/pts", ACCESS_READ | ACCESS_CHANGE_FILE},
    {"/dev/shm", ACCESS_WRITE},
};

struct ruleset {
    int fd;
    uint64_t handled;
    int problem; /* the first errno */
};

int probe_landlock(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return abi < 0 ? 0 : (int)abi;
}

static void allow_descriptor(struct ruleset *ruleset, int fd, uint64_t access)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return;
    /* A socket of the host's answers only where the policy names that very file for writing. */
    if (S_ISSOCK(status.st_mode) && (access & LANDLOCK_ACCESS_FS_WRITE_FILE))
        access |= ACCESS_RESOLVE_UNIX;
    struct landlock_path_beneath_attr rule = {
        .allowed_access =
            access & ruleset->handled & (S_ISDIR(status.st_mode) ? UINT64_MAX : ACCESS_OF_FILES),
        .parent_fd = fd};
    /* EBADFD is a pipe or the like, which has no path to restrict. */
    if (rule.allowed_access != 0 &&
        syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0 &&
        errno != EBADFD && !ruleset->problem)
        ruleset->problem = errno;
}

/* What cannot be opened is hidden or absent, and gets no right. */
static void allow(struct ruleset *ruleset, const char *path, uint64_t access)
{
    SCOPED(fd_close) int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd >= 0)
        allow_descriptor(ruleset, fd, access);
}

/* So that /dev/stdout works, but gives no more than the descriptor does. */
static void allow_standard_descriptors(struct ruleset *ruleset)
{
    for (int fd = 0; fd < 3; fd++) {
        int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
        allow_descriptor(ruleset, fd,
                         (mode != O_WRONLY ? LANDLOCK_ACCESS_FS_READ_FILE : 0) |
                             (mode != O_RDONLY ? ACCESS_CHANGE_FILE : 0));
    }
}

static void allow_view(struct ruleset *ruleset, const struct orders *orders)
{
    for (size_t i = 0; i < COUNT(own_places); i++)
        allow(ruleset, own_places[i].path, own_places[i].access);
    for (size_t i = 0; i < orders->view.mounts.count; i++) {
        const struct view_mount *mount = &orders->view.mounts.items[i];
        bool is_writable = mount->kind == VIEW_WRITE || mount->kind == VIEW_FRESH;
        allow(ruleset, mount->path, is_writable ? ACCESS_WRITE : ACCESS_READ);
    }
    for (size_t i = 0; i < orders->launch.files.count; i++)
        allow(ruleset, orders->launch.files.items[i].path, LANDLOCK_ACCESS_FS_READ_FILE);
    allow_standard_descriptors(ruleset);
}

static void allow_programs(struct ruleset *ruleset, const struct strings *allowed)
{
    for (size_t i = 0; i < allowed->count; i++)
        allow(ruleset, allowed->items[i], LANDLOCK_ACCESS_FS_EXECUTE);
    for (size_t i = 0; i < COUNT(loaders); i++) {
        glob_t found = {0};
        if (glob(loaders[i], GLOB_NOSORT, NULL, &found) == 0)
            for (size_t j = 0; j < found.gl_pathc; j++)
                allow(ruleset, found.gl_pathv[j], LANDLOCK_ACCESS_FS_EXECUTE);
        globfree(&found);
    }
}

static uint64_t rights_of(int abi)
{
    return ACCESS_FIRST_ABI | LANDLOCK_ACCESS_FS_REFER |
           (abi >= ABI_TRUNCATE ? ACCESS_TRUNCATE : 0) |
           (abi >= LANDLOCK_ABI_SOCKETS ? ACCESS_RESOLVE_UNIX : 0);
}

bool landlock_enter(const struct orders *orders, const struct strings *allowed, struct error *error)
{
    int abi = probe_landlock();
    /* The first version forbids every move between folders, which no build survives. */
    if (abi < ABI_REFER)
        return !allowed || fail(error, "process.allow cannot be enforced: this kernel has no "
                                       "Landlock; add landlock to its lsm= parameter");
    struct landlock_ruleset_attr setup = {
        .handled_access_fs = rights_of(abi) & (allowed ? UINT64_MAX : ~LANDLOCK_ACCESS_FS_EXECUTE)};
    SCOPED(fd_close) int fd = (int)syscall(SYS_landlock_create_ruleset, &setup, sizeof setup, 0);
    if (fd < 0)
        return fail_errno(error, "cannot make a Landlock ruleset");
    struct ruleset ruleset = {.fd = fd, .handled = setup.handled_access_fs};
    allow_view(&ruleset, orders);
    if (allowed)
        allow_programs(&ruleset, allowed);
    errno = ruleset.problem;
    return (!ruleset.problem && syscall(SYS_landlock_restrict_self, fd, 0) == 0) ||
           fail_errno(error, "cannot enter the Landlock ruleset");
}
