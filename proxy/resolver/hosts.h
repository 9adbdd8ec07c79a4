/* The hosts file. The resolver reads it once, before it gives up opening files. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "proxy/resolver/answer.h"

#define HOSTS_PATH "/etc/hosts"

/* Zero is an empty one. */
struct hosts {
    struct arena arena;
    struct table names;
};

/* Skips what it cannot read, as the C library does. */
void hosts_parse(struct hosts *hosts, struct slice text);
/* False where the file does not name the host. */
bool hosts_find(const struct hosts *hosts, struct slice host, struct answer *answer);
void hosts_free(struct hosts *hosts);
