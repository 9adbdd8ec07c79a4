#include "sandbox/filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

static const int refused[] = {
    /* State that namespaces do not divide. */
    SCMP_SYS(add_key), SCMP_SYS(request_key), SCMP_SYS(keyctl), SCMP_SYS(bpf),
    SCMP_SYS(perf_event_open), SCMP_SYS(syslog), SCMP_SYS(fanotify_init), SCMP_SYS(userfaultfd),
    /* Its operations pass no filter. */
    SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_enter), SCMP_SYS(io_uring_register),
    /* Changing the view, or reaching past it. */
    SCMP_SYS(mount), SCMP_SYS(umount2), SCMP_SYS(pivot_root), SCMP_SYS(chroot), SCMP_SYS(setns),
    SCMP_SYS(open_tree), SCMP_SYS(move_mount), SCMP_SYS(fsopen), SCMP_SYS(fsconfig),
    SCMP_SYS(fsmount), SCMP_SYS(fspick), SCMP_SYS(mount_setattr), SCMP_SYS(open_by_handle_at),
    /* Running the machine. */
    SCMP_SYS(init_module), SCMP_SYS(finit_module), SCMP_SYS(delete_module), SCMP_SYS(kexec_load),
    SCMP_SYS(kexec_file_load), SCMP_SYS(reboot), SCMP_SYS(swapon), SCMP_SYS(swapoff),
    SCMP_SYS(acct), SCMP_SYS(quotactl), SCMP_SYS(quotactl_fd), SCMP_SYS(settimeofday),
    SCMP_SYS(clock_settime), SCMP_SYS(iopl), SCMP_SYS(ioperm), SCMP_SYS(vhangup)};

/* Where (first or second argument & mask) == value. */
static const struct {
    int number;
    unsigned argument;
    uint64_t mask, value;
} refused_uses[] = {
    {SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCSTI},
    {SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCLINUX},
    {SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCSETD},
    {SCMP_SYS(unshare), 0, CLONE_NEWUSER, CLONE_NEWUSER},
    {SCMP_SYS(clone), 0, CLONE_NEWUSER, CLONE_NEWUSER},
    /* The first process has CMD's user, which would let CMD starve it. */
    {SCMP_SYS(prlimit64), 0, UINT32_MAX, 1},
};

/* These functions return 0 or a negative error number, as libseccomp does. */
static int refuse_families(scmp_filter_ctx filter, int call)
{
    const uint32_t action = SCMP_ACT_ERRNO(EAFNOSUPPORT);
    int result = seccomp_rule_add(filter, action, call, 1, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
    for (unsigned family = 0; family < AF_NETLINK && result == 0; family++)
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
            result = seccomp_rule_add(filter, action, call, 1, SCMP_A0(SCMP_CMP_EQ, family));
    return result;
}

static int add_rules(scmp_filter_ctx filter, bool notifies)
{
    int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    for (size_t i = 0; i < COUNT(refused) && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), refused[i], 0);
    for (size_t i = 0; i < COUNT(refused_uses) && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), refused_uses[i].number, 1,
                                  SCMP_CMP(refused_uses[i].argument, SCMP_CMP_MASKED_EQ,
                                           refused_uses[i].mask, refused_uses[i].value));
    result = result ? result : refuse_families(filter, SCMP_SYS(socket));
    result = result ? result : refuse_families(filter, SCMP_SYS(socketpair));
    if (notifies) {
        result = result ? result : seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(execve), 0);
        result = result ? result : seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(execveat), 0);
    }
    return result;
}

static int export_code(scmp_filter_ctx filter, struct buf *out)
{
    SCOPED(fd_close) int memory = memfd_create("filter", MFD_CLOEXEC);
    int result = memory < 0 ? -errno : seccomp_export_bpf(filter, memory);
    if (result == 0 && (lseek(memory, 0, SEEK_SET) != 0 ||
                        !fd_read_all(memory, BPF_MAXINSNS * sizeof(struct sock_filter), out)))
        return -errno;
    return result;
}

static bool compile(bool notifies, struct buf *out, struct error *error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        return fail(error, "this kernel has no seccomp filters");
    int result = add_rules(filter, notifies);
    result = result ? result : export_code(filter, out);
    seccomp_release(filter);
    errno = -result;
    return result == 0 || fail_errno(error, "cannot make the sandbox's system-call filter");
}

bool filter_export(struct buf *out, struct error *error)
{
    return compile(false, out, error);
}

/* Not by seccomp_load(), which cannot ask that signals leave a waiting execve() alone. */
bool filter_enter(int *listener, struct error *error)
{
    SCOPED(buf_free) struct buf code = {0};
    if (!compile(listener != NULL, &code, error))
        return false;
    struct sock_fprog program = {(unsigned short)(buf_len(&code) / sizeof(struct sock_filter)),
                                 (void *)buf_data(&code)};
    unsigned long flags =
        listener ? SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV : 0;
    long outcome = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    if (listener)
        *listener = (int)outcome;
    return outcome >= 0 || fail_errno(error, "cannot enter the sandbox's system-call filter");
}
