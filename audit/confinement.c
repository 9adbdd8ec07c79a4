#include "audit/confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/file.h"

/* Later than the headers of Debian 12. */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_OF_FIRST_ABI ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)

static const struct syscall_rule calls[] = {
    ALLOW_CALL(openat),
    ALLOW_CALL(fstat),
    ALLOW_CALL(newfstatat),
    ALLOW_CALL(getdents64),
    ALLOW_CALL(lseek),
    ALLOW_CALL(pread64),
    ALLOW_CALL(pwrite64),
    ALLOW_CALL(ftruncate),
    ALLOW_CALL(fsync),
    ALLOW_CALL(fdatasync),
    ALLOW_CALL(flock),
    ALLOW_CALL(renameat),
    ALLOW_CALL(renameat2),
    ALLOW_CALL(unlinkat),
    /* futimens() alone: with no path. */
    {.number = SCMP_SYS(utimensat), .argument = 1, .mask = UINT64_MAX, .value = 0},
    {.number = SCMP_SYS(fcntl), .argument = 1, .mask = UINT32_MAX, .value = F_OFD_SETLK},
    {.number = SCMP_SYS(fcntl), .argument = 1, .mask = UINT32_MAX, .value = F_OFD_GETLK},
    /* Threads, and no processes. A filter cannot see clone3()'s flags, so glibc must fall back. */
    {.number = SCMP_SYS(clone3), .refuse = ENOSYS},
    {.number = SCMP_SYS(clone), .argument = 0, .mask = CLONE_THREAD, .value = CLONE_THREAD},
    ALLOW_CALL(rt_sigaction),
    ALLOW_CALL(set_robust_list),
    ALLOW_CALL(rseq),
#ifdef __SANITIZE_ADDRESS__
    ALLOW_CALL(sched_getaffinity),
#endif
};

static bool allow_beneath(int ruleset, int folder, uint64_t access)
{
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = folder};
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

/* Without Landlock the filter and the files' modes remain; `postern doctor` says which it is. */
static bool restrict_files(int log_folder, int ledger_folder, struct error *error)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi < 1)
        return true;
    uint64_t truncate = abi >= 3 ? ACCESS_TRUNCATE : 0;
    uint64_t use =
        LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG;
    uint64_t manage = LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE | truncate;
    struct landlock_ruleset_attr handled = {.handled_access_fs = ACCESS_OF_FIRST_ABI | truncate};
    SCOPED(fd_close)
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    return (ruleset >= 0 && allow_beneath(ruleset, log_folder, use | manage) &&
            allow_beneath(ruleset, ledger_folder, use) &&
            syscall(SYS_landlock_restrict_self, ruleset, 0) == 0) ||
           fail_errno(error, "cannot confine the auditor to its folders");
}

bool auditor_confine(int log_folder, int ledger_folder, struct error *error)
{
    return confine_drop_privileges(error) && restrict_files(log_folder, ledger_folder, error) &&
           confine(calls, COUNT(calls), error);
}
