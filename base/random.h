/* Randomness from the kernel. */
#pragma once

#include "base/buf.h"

void random_fill(void *bytes, size_t count);
/* Appends twice `byte_count` hex digits. */
void random_add_hex(struct buf *out, size_t byte_count);
