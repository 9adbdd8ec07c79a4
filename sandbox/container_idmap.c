#include "sandbox/container_idmap.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "netpolicy/process.h"

static void add_unchanged(struct buf *map, uint32_t first, uint32_t end)
{
    if (first < end)
        buf_printf(map, "%u %u %u\n", first, first, end - first);
}

static bool write_swap(pid_t pid, const char *file, uint32_t one, uint32_t other)
{
    SCOPED(buf_free) struct buf map = {0};
    uint32_t low = one < other ? one : other, high = one < other ? other : one;
    add_unchanged(&map, 0, low);
    buf_printf(&map, "%u %u 1\n", low, high);
    add_unchanged(&map, low + 1, high);
    if (low != high)
        buf_printf(&map, "%u %u 1\n", high, low);
    add_unchanged(&map, high + 1, UINT32_MAX);
    SCOPED(fd_close) int fd = open(proc_path(pid, file).text, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, buf_slice(&map));
}

/* A mapping is a user namespace, and making one takes a process. */
static int open_mapping(const struct stat *owner, const struct identity *user)
{
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
            pause();
        _exit(0);
    }
    if (pid < 0)
        return -1;
    bool is_mapped = write_swap(pid, "uid_map", owner->st_uid, user->uid) &&
                     write_swap(pid, "gid_map", owner->st_gid, user->gid);
    int mapping = is_mapped ? open(proc_path(pid, "ns/user").text, O_RDONLY | O_CLOEXEC) : -1;
    int cause = errno;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    errno = cause;
    return mapping;
}

bool idmap_give(int tree, const char *model, const struct identity *user)
{
    struct stat owner;
    if (stat(model, &owner) != 0)
        return false;
    if (owner.st_uid == user->uid)
        return true;
    SCOPED(fd_close) int mapping = open_mapping(&owner, user);
    struct mount_attr change = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)mapping};
    /* A mount further down may be of a kind that cannot be mapped; it then stays as it is. */
    return mapping >= 0 &&
           (mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) == 0 ||
            mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof change) == 0);
}
