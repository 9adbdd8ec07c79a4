#include "supervisor/site.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"

static bool read_roots(struct site *site, struct error *error)
{
    const struct strings *paths = &site->gateway->upstream.ca_files;
    for (size_t i = 0; i < paths->count; i++) {
        size_t start = buf_len(&site->upstream_roots);
        if (!file_read(paths->items[i], 16 * MIB, &site->upstream_roots, error))
            return false;
        struct slice added = slice_from(buf_slice(&site->upstream_roots), start);
        if (slice_find(added, SLICE("-----BEGIN CERTIFICATE-----")) == NOT_FOUND)
            return fail(error, "%s holds no certificate; give it in PEM", paths->items[i]);
        buf_add_byte(&site->upstream_roots, '\n');
    }
    return true;
}

static bool read_proxy_login(struct site *site, struct keeper *keeper, struct error *error)
{
    const struct source *source = &site->gateway->upstream.proxy_auth;
    if (source->kind == SOURCE_NONE)
        return true;
    site->proxy_login = keeper_read(keeper, source, error);
    return site->proxy_login || fail_within(error, "the parent proxy's login");
}

struct site *site_open(struct gateway *gateway, const char *state, struct keeper *keeper,
                       struct error *error)
{
    struct site *site = memory_new(1, sizeof *site);
    site->gateway = gateway;
    site->ca = ca_open(state, gateway->ca_cert, gateway->ca_key, error);
    if (!site->ca || !read_roots(site, error) || !read_proxy_login(site, keeper, error))
        site_free(&site);
    return site;
}

void site_free(struct site **site)
{
    if (!*site)
        return;
    gateway_free(&(*site)->gateway);
    ca_free(&(*site)->ca);
    buf_free(&(*site)->upstream_roots);
    secret_free(&(*site)->proxy_login);
    free(*site);
    *site = NULL;
}
