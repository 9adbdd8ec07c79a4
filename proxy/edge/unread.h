/* Keeps the output that clients' sockets have refused within limits.stalled_data, by resetting the
 * connections that have gone unread for longest. */
#pragma once

#include <stddef.h>

/* That many bytes were given to some connection. Any cut comes in a later turn. */
void unread_note(size_t size);
