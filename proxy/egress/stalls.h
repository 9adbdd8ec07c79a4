/* Keeps what all exchanges hold for slow readers within limits.stalled_data. Each has a bounded
 * buffer, but HTTP/2 makes exchanges nearly free, so past the limit the fullest are cut. */
#pragma once

#include <stddef.h>

/* That many bytes have entered some exchange. Any cut comes at the end of the turn. */
void stalls_note(size_t size);
void stalls_stop(void);
