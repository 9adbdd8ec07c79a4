#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "netpolicy/lock.h"
#include "netpolicy/netlink.h"
#include "netpolicy/ruleset.h"

static bool try_rules(bool for_pin, struct error *error)
{
    const char *links[] = {"lo"};
    SCOPED(lock_sockets_close) struct lock_sockets sockets = LOCK_NO_SOCKETS;
    if (unshare(CLONE_NEWNET) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0)
        return fail_errno(error, "cannot make a network namespace to try the rules in");
    if (!lock_fresh_namespace(0, &sockets, error))
        return false;
    SCOPED(fd_close) int netfilter = netlink_open(NETLINK_NETFILTER);
    const struct ruleset pin = {sockets.ports, true, {links, COUNT(links)}, .except_uid = 1};
    return !for_pin || ruleset_apply(netfilter, &pin, error);
}

bool lock_probe(bool for_pin, struct error *error)
{
    int ends[2], status = -1;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot try the rules");
    pid_t pid = fork();
    if (pid == 0) {
        if (try_rules(for_pin, error))
            _exit(0);
        _exit(fd_write_all(ends[1], slice_of(error->text)) ? 1 : 2);
    }
    SCOPED(fd_close) int reasons = ends[0];
    SCOPED(buf_free) struct buf reason = {0};
    fd_close(&ends[1]);
    bool is_read = fd_read_all(reasons, sizeof error->text, &reason);
    if (pid < 0 || waitpid(pid, &status, 0) != pid || !is_read)
        return fail_errno(error, "cannot try the rules");
    return status == 0 ||
           fail(error, "%s", buf_len(&reason) ? buf_text(&reason) : "the trial died");
}
