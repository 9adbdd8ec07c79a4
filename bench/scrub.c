/* Usage: bench-scrub SECRETS
 * Prints the nanoseconds to scrub a KiB of token-like text, and to judge and fill one request. */
#include <stdio.h>
#include <time.h>

#include "base/encoding.h"
#include "base/random.h"
#include "tests/unit/proxy/secrets/rig.h"

#define PIECES 20000
#define REQUESTS 200000

static double cpu_ns(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void add_random_base64(struct buf *out, size_t rounds)
{
    for (size_t i = 0; i < rounds; i++) {
        char bytes[48];
        random_fill(bytes, sizeof bytes);
        base64url_encode(out, slice_make(bytes, sizeof bytes));
    }
}

static void fill_rig(struct rig *rig, size_t count)
{
    SCOPED(buf_free) struct buf text = {0};
    buf_add_text(&text, "version: 1\nsecrets:\n");
    for (size_t i = 0; i < count; i++)
        buf_printf(&text, "  K%zu: {hosts: [a.test]}\n", i);
    rig_load(rig, buf_text(&text));
    for (size_t i = 0; i < count; i++) {
        buf_clear(&text);
        add_random_base64(&text, 1);
        rig_set(rig, rig->policy->secrets.items[i].name, buf_text(&text));
    }
}

static double time_scrubbing(struct rig *rig)
{
    SCOPED(buf_free) struct buf text = {0};
    SCOPED(scrub_stop) struct scrubber scrubber;
    add_random_base64(&text, 16 * KIB);
    scrub_start(&scrubber, rig->keyring);
    scrub_body(&scrubber, SLICE("the first use builds the index"), true);
    double began = cpu_ns();
    for (size_t i = 0; i < PIECES; i++)
        scrub_body(&scrubber, slice_head(slice_from(buf_slice(&text), i % 64 * 16 * KIB), 16 * KIB),
                   false);
    return (cpu_ns() - began) / PIECES / 16;
}

static void inject_once(struct rig *rig, struct arena *arena, struct head request)
{
    struct injection injection;
    struct refusal refusal;
    if (!inject_judge(rig->keyring, arena, &request, NULL, &injection, &refusal) ||
        !inject_apply(rig->keyring, arena, &injection, &request, NULL, 0, &refusal))
        die("%s", refusal.message);
    arena_reset(arena);
}

static double time_injection(struct rig *rig)
{
    SCOPED(arena_free) struct arena arena = {.wipes = true};
    struct head request = {.method = SLICE("GET"),
                           .host = SLICE("a.test"),
                           .port = 443,
                           .uses_tls = true,
                           .target = SLICE("/v1/items?page=2"),
                           .body_length = BODY_NONE};
    fields_add(&rig->arena, &request.fields, SLICE("User-Agent"), SLICE("bench"));
    fields_add(&rig->arena, &request.fields, SLICE("Accept"), SLICE("application/json"));
    fields_add(&rig->arena, &request.fields, SLICE("Authorization"),
               rig_expand(rig, SLICE("Bearer <K0>")));
    double began = cpu_ns();
    for (size_t i = 0; i < REQUESTS; i++)
        inject_once(rig, &arena, request);
    return (cpu_ns() - began) / REQUESTS;
}

int main(int argc, char **argv)
{
    SCOPED(rig_free) struct rig rig = {0};
    uint64_t count = 0;
    if (argc != 2 || !slice_to_number(slice_of(argv[1]), 10000, &count) || count == 0)
        die("usage: bench-scrub SECRETS");
    fill_rig(&rig, count);
    printf("%.1f\n", time_scrubbing(&rig));
    printf("%.1f\n", time_injection(&rig));
    return 0;
}
