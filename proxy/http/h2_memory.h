/* Where nghttp2 gets its memory. */
#pragma once

#include <nghttp2/nghttp2.h>
#include <stdbool.h>

/* `wipes` is for a session that sends secrets: it keeps copies of their fields. */
nghttp2_mem h2_memory(bool wipes);
