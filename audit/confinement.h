/* What the auditor may do once it has its key: files in its own folders, and two threads. It can
 * make no socket and run no program. */
#pragma once

#include "base/error.h"

/* Both descriptors stay the caller's. Call it while there is one thread. */
MUST_CHECK bool auditor_confine(int log_folder, int ledger_folder, struct error *error);
