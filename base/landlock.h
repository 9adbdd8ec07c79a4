/* Landlock's system calls, which libc does not wrap, and the rights that are newer than the headers
 * which postern must build with. Failures leave their cause in errno. */
#pragma once

#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/compiler.h"

/* The versions that brought each right. */
#define LANDLOCK_ABI_REFER 2
#define LANDLOCK_ABI_TRUNCATE 3
#define LANDLOCK_ABI_SOCKETS 9 /* keeps a process from pathname sockets */

#define ACCESS_FIRST_ABI ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)
#define ACCESS_REFER (UINT64_C(1) << 13)
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_RESOLVE_UNIX (UINT64_C(1) << 16)

/* The kernel's version, or 0 where it has no Landlock. */
static inline int landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return abi < 0 ? 0 : (int)abi;
}

/* The rights to read, change and run files that a version knows. */
static inline uint64_t landlock_file_rights(int abi)
{
    return ACCESS_FIRST_ABI | (abi >= LANDLOCK_ABI_REFER ? ACCESS_REFER : 0) |
           (abi >= LANDLOCK_ABI_TRUNCATE ? ACCESS_TRUNCATE : 0);
}

/* A ruleset that withholds the `handled` rights: a descriptor for the caller to close, or -1. */
MUST_CHECK static inline int landlock_open(uint64_t handled)
{
    struct landlock_ruleset_attr setup = {.handled_access_fs = handled};
    return (int)syscall(SYS_landlock_create_ruleset, &setup, sizeof setup, 0);
}

/* Gives `rights` back for the file or folder that `fd` is open on. */
MUST_CHECK static inline bool landlock_allow(int ruleset, int fd, uint64_t rights)
{
    struct landlock_path_beneath_attr rule = {.allowed_access = rights, .parent_fd = fd};
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

/* Needs no-new-privileges. */
MUST_CHECK static inline bool landlock_restrict(int ruleset)
{
    return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
}
