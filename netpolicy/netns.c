#include "netpolicy/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/magic.h>
#include <linux/nsfs.h>

#include "base/file.h"

/* What was learned and made inside. */
struct visit {
    int failure; /* an errno, or 0 */
    bool is_initial;
    size_t count;
    int fds[NETNS_SOCKET_LIMIT];
};

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(NETNS_SOCKET_LIMIT * sizeof(int))];
};

int netns_open(const char *path, struct error *error)
{
    struct statfs filesystem;
    SCOPED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        error_set_errno(error, "cannot open %s", path);
    else if (fstatfs(fd, &filesystem) != 0 || filesystem.f_type != NSFS_MAGIC ||
             ioctl(fd, NS_GET_NSTYPE) != CLONE_NEWNET)
        error_set(error, "%s is not a network namespace", path);
    else
        return fd_take(&fd);
    return -1;
}

uint64_t namespace_inode(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

uint64_t namespace_inode_at(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

bool netns_is_own(int netns)
{
    return netns == NETNS_OWN || namespace_inode(netns) == namespace_inode_at("/proc/self/ns/net");
}

static void make_sockets(const struct socket_kind *kinds, size_t count, struct visit *visit)
{
    while (visit->count < count && !visit->failure) {
        const struct socket_kind *kind = &kinds[visit->count];
        int fd = socket(kind->domain, kind->type | SOCK_NONBLOCK | SOCK_CLOEXEC, kind->protocol);
        if (fd < 0)
            visit->failure = errno;
        else
            visit->fds[visit->count++] = fd;
    }
}

/* /proc/sys/net shows the reader's namespace, and only the first has the machine-wide settings. */
static bool is_in_initial_namespace(void)
{
    return access("/proc/sys/net/core/netdev_max_backlog", F_OK) == 0;
}

static bool enter(int netns)
{
    SCOPED(fd_close) int owner = ioctl(netns, NS_GET_USERNS);
    bool is_foreign =
        owner >= 0 && namespace_inode(owner) != namespace_inode_at("/proc/self/ns/user");
    /* This is a copy of the caller's memory, which that namespace's root must not read. */
    return prctl(PR_SET_DUMPABLE, 0) == 0 && (!is_foreign || setns(owner, CLONE_NEWUSER) == 0) &&
           setns(netns, CLONE_NEWNET) == 0;
}

static _Noreturn void be_visitor(int netns, const struct socket_kind *kinds, size_t count,
                                 int parent)
{
    struct visit visit = {0};
    union rights rights = {0};
    visit.failure = enter(netns) ? 0 : errno;
    visit.is_initial = is_in_initial_namespace();
    make_sockets(kinds, count, &visit);
    size_t size = visit.count * sizeof(int);
    rights.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&rights.header), visit.fds, size);
    struct msghdr message = {.msg_iov = &(struct iovec){&visit, sizeof visit},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_SPACE(size)};
    _exit(sendmsg(parent, &message, MSG_NOSIGNAL) < 0);
}

static void hear_visitor(int child, struct visit *visit)
{
    union rights rights = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){visit, sizeof *visit},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    if (TEMP_FAILURE_RETRY(recvmsg(child, &message, MSG_CMSG_CLOEXEC)) != sizeof *visit)
        visit->failure = EIO;
    size_t size = rights.header.cmsg_len ? rights.header.cmsg_len - CMSG_LEN(0) : 0;
    if (size != visit->count * sizeof(int))
        visit->failure = EMFILE;
    visit->count = size / sizeof(int);
    memcpy(visit->fds, CMSG_DATA(&rights.header), size);
}

static void send_visitor(int netns, const struct socket_kind *kinds, size_t count,
                         struct visit *visit)
{
    int pair[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0 ? fork() : -1;
    if (pid == 0)
        be_visitor(netns, kinds, count, pair[1]);
    fd_close(&pair[1]);
    if (pid < 0) {
        visit->failure = errno;
    } else {
        hear_visitor(pair[0], visit);
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    }
    fd_close(&pair[0]);
}

static bool pay_visit(int netns, const struct socket_kind *kinds, size_t count, struct visit *visit,
                      struct error *error)
{
    if (netns_is_own(netns)) {
        visit->is_initial = netns != NETNS_OWN && is_in_initial_namespace();
        make_sockets(kinds, count, visit);
    } else {
        send_visitor(netns, kinds, count, visit);
    }
    if (!visit->failure)
        return true;
    while (visit->count)
        fd_close(&visit->fds[--visit->count]);
    errno = visit->failure;
    return errno == EPERM ? fail(error, "entering the network namespace takes root, or the user "
                                        "who made it")
                          : fail_errno(error, "cannot open sockets in the network namespace");
}

bool netns_sockets(int netns, const struct socket_kind *kinds, size_t count, int *fds,
                   struct error *error)
{
    struct visit visit = {0};
    if (!pay_visit(netns, kinds, size_min(count, NETNS_SOCKET_LIMIT), &visit, error))
        return false;
    memcpy(fds, visit.fds, visit.count * sizeof *fds);
    return true;
}

bool netns_examine(int netns, struct netns_facts *facts, struct error *error)
{
    struct visit visit = {0};
    socklen_t size = sizeof facts->cookie;
    if (access("/proc/sys/net/core", F_OK) != 0)
        return fail(error, "without /proc/sys/net there is no telling which namespace this is");
    if (!pay_visit(netns, &(struct socket_kind){AF_INET, SOCK_DGRAM, 0}, 1, &visit, error))
        return false;
    SCOPED(fd_close) int probe = visit.fds[0];
    facts->is_initial = visit.is_initial;
    return getsockopt(probe, SOL_SOCKET, SO_NETNS_COOKIE, &facts->cookie, &size) == 0 ||
           fail_errno(error, "cannot identify the network namespace");
}
