/* Narrowing, with Landlock, the files that a role can open. Call it before confine(). */
#pragma once

#include "base/error.h"

struct file_grant {
    const char *path; /* a file, or a folder and all beneath it; passed over where it is absent */
    bool is_writable; /* also to make, rename and remove files and folders there */
};

/* A kernel without Landlock leaves the role with its system-call filter alone; `serve` and `doctor`
 * say so. Nothing granted can be executed. */
MUST_CHECK bool file_access_limit(const struct file_grant *grants, size_t count,
                                  struct error *error);
