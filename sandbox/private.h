/* Hiding the system's files that not everyone may read. */
#pragma once

#include "sandbox/view.h"

/* Inside the new root: searches `folder`, but not the view's other mounts within it. */
MUST_CHECK bool private_files_hide(const struct view *view, const char *folder,
                                   struct error *error);
