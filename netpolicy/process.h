/* Reading /proc. Any process may end at any moment, so each of these may find nothing. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "base/compiler.h"

struct proc_path {
    char text[64];
};

/* /proc/PID/NAME. A thread's id will do. */
struct proc_path proc_path(pid_t pid, const char *name);
/* The next entry that is a number, or 0. Accepts NULL. */
pid_t proc_next(DIR *folder);

struct process_status {
    char name[16];
    pid_t parent;
    uint32_t uids[4]; /* real, effective, saved and filesystem, as the reader sees them */
    uint64_t permitted, bounding; /* capabilities, a bit each */
    bool has_no_new_privileges;
};

MUST_CHECK bool process_read_status(pid_t pid, struct process_status *status);
/* Whether `pid` is `ancestor` or descends from it. */
bool process_is_within(pid_t pid, pid_t ancestor);
/* The inode of its network namespace, or 0. */
uint64_t process_netns(pid_t pid);
