#include "sandbox/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/confine.h"
#include "base/file.h"

#define NAMESPACES                                                                                 \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP |  \
     CLONE_NEWNET)
#define HIGHEST_ID (UINT32_MAX - 1)
#define MAP_LIMIT (4 * KIB)
/* Root's files appear as those of nobody, who is never root. */
#define STRANGER_MAP "0 65534 1"

static bool choose_group(const char *name, gid_t *gid, struct error *error)
{
    uint64_t number;
    const struct group *group = getgrnam(name);
    if (group)
        *gid = group->gr_gid;
    else if (slice_to_number(slice_of(name), HIGHEST_ID, &number))
        *gid = (gid_t)number;
    else
        return fail(error, "process.user: this machine has no group %s", name);
    return true;
}

static bool choose_user(const char *name, struct identity *identity, struct error *error)
{
    uint64_t number = 0;
    bool is_number = slice_to_number(slice_of(name), HIGHEST_ID, &number);
    const struct passwd *account = is_number ? getpwuid((uid_t)number) : getpwnam(name);
    if (!account && !is_number)
        return fail(error, "process.user: this machine has no user %s", name);
    identity->uid = account ? account->pw_uid : (uid_t)number;
    identity->gid = account ? account->pw_gid : (gid_t)number;
    return true;
}

bool identity_choose(const char *user, struct identity *identity, struct error *error)
{
    *identity = (struct identity){geteuid(), getegid(), geteuid() == 0};
    if (!user)
        return true;
    SCOPED(arena_free) struct arena arena = {0};
    struct slice name, group;
    bool has_group = slice_cut(slice_of(user), ':', &name, &group);
    if (!choose_user(arena_text(&arena, name), identity, error) ||
        (has_group && !choose_group(arena_text(&arena, group), &identity->gid, error)))
        return false;
    if (identity->is_from_root)
        return true;
    if (identity->uid != geteuid() || (has_group && identity->gid != getegid()))
        return fail(error, "process.user: only root can run a command as %s", user);
    identity->gid = getegid();
    return true;
}

static bool write_setting(pid_t pid, const char *name, const char *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    SCOPED(fd_close) int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, slice_of(text));
}

static bool map_one(pid_t pid, const char *name, unsigned id)
{
    char line[64];
    snprintf(line, sizeof line, "%u %u 1\n", id, id);
    return write_setting(pid, name, line);
}

/* Each id that this namespace has stands for itself in the child's. */
static bool map_all(pid_t pid, const char *name)
{
    SCOPED(buf_free) struct buf own = {0};
    SCOPED(buf_free) struct buf map = {0};
    char path[64];
    struct error ignored;
    snprintf(path, sizeof path, "/proc/self/%s", name);
    if (!file_read(path, MAP_LIMIT, &own, &ignored))
        return false;
    struct slice rest = buf_slice(&own), first, others;
    for (struct slice line; slice_next(&rest, '\n', &line);) {
        slice_cut(slice_trim(line), ' ', &first, &others);
        struct slice count = slice_from(others, slice_find_last_byte(others, ' ') + 1);
        buf_printf(&map, "%.*s %.*s %.*s\n", SLICE_ARGS(first), SLICE_ARGS(first),
                   SLICE_ARGS(count));
    }
    return write_setting(pid, name, buf_text(&map));
}

static bool map_ids(pid_t pid, const struct identity *identity)
{
    if (identity->is_from_root)
        return map_all(pid, "uid_map") && map_all(pid, "gid_map");
    return write_setting(pid, "setgroups", "deny") && map_one(pid, "uid_map", identity->uid) &&
           map_one(pid, "gid_map", identity->gid);
}

static pid_t fork_into(unsigned long namespaces)
{
    return (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, NULL);
}

static void end_child(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static void await_maps(int gate)
{
    char byte;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || read(gate, &byte, 1) != 1 ||
        prctl(PR_SET_DUMPABLE, 0) != 0)
        _exit(1);
}

pid_t identity_fork(const struct identity *identity, struct error *error)
{
    int gate[2], was_dumpable = prctl(PR_GET_DUMPABLE);
    /* The maps of a process that cannot be dumped belong to root. */
    if (prctl(PR_SET_DUMPABLE, 1) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) != 0) {
        error_set_errno(error, "cannot prepare the sandbox's namespaces");
        return -1;
    }
    SCOPED(fd_close) int child_end = gate[0];
    SCOPED(fd_close) int parent_end = gate[1];
    pid_t pid = fork_into(NAMESPACES);
    if (pid == 0) {
        fd_close(&parent_end);
        await_maps(child_end);
        return 0;
    }
    bool is_made = pid > 0 && map_ids(pid, identity) && send(parent_end, "", 1, MSG_NOSIGNAL) == 1;
    if (!is_made)
        error_set(error,
                  "cannot make the sandbox's namespaces: %s; user namespaces may be restricted "
                  "here, and `postern doctor` gives the fix",
                  strerror(errno));
    prctl(PR_SET_DUMPABLE, was_dumpable == 1);
    if (!is_made && pid > 0)
        end_child(pid);
    return is_made ? pid : -1;
}

bool identity_assume(const struct identity *identity, struct error *error)
{
    /* A namespace above may forbid setgroups(), which matters only if the user changes. */
    if (identity->is_from_root && setgroups(0, NULL) != 0 && identity->uid != 0)
        return fail_errno(error, "cannot leave root's groups");
    /* Now, since a change of user takes away the right to do it. */
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
        capability++;
    if (setresgid(identity->gid, identity->gid, identity->gid) != 0 ||
        setresuid(identity->uid, identity->uid, identity->uid) != 0)
        return fail_errno(error, "cannot become user %u", identity->uid);
    return confine_drop_privileges(error);
}

/* Making a user namespace takes a process. */
int identity_mapped_namespace(const char *uid_map, const char *gid_map)
{
    pid_t pid = fork_into(CLONE_NEWUSER);
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
            pause();
        _exit(0);
    }
    if (pid < 0)
        return -1;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/user", pid);
    bool is_mapped =
        write_setting(pid, "uid_map", uid_map) && write_setting(pid, "gid_map", gid_map);
    int namespace = is_mapped ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    int cause = errno;
    end_child(pid);
    errno = cause;
    return namespace;
}

int identity_stranger_namespace(void)
{
    return identity_mapped_namespace(STRANGER_MAP, STRANGER_MAP);
}
