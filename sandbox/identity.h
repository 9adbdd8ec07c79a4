/* Who CMD runs as, and the user namespace in which it does. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct identity {
    uid_t uid;
    gid_t gid;
    bool is_from_root; /* postern runs as root: every id is mapped, and groups can be dropped */
};

/* `user` is NAME or UID, either with :GROUP or :GID after it; NULL is the caller. */
MUST_CHECK bool identity_choose(const char *user, struct identity *identity, struct error *error);

/* As fork(), but that the child is the first process of new user, mount, PID, IPC, UTS, cgroup and
 * network namespaces, with its ids mapped and every capability there. It dies with the parent. */
MUST_CHECK pid_t identity_fork(const struct identity *identity, struct error *error);

/* For CMD's process: takes the ids, and gives up every capability for good. */
MUST_CHECK bool identity_assume(const struct identity *identity, struct error *error);

/* A user namespace with these maps, as /proc takes them; or -1, with the cause in errno. */
MUST_CHECK int identity_mapped_namespace(const char *uid_map, const char *gid_map);
/* A user namespace for an id-mapped mount in which root owns nothing, or -1. Needs root. */
MUST_CHECK int identity_stranger_namespace(void);
