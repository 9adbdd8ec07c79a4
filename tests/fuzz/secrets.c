/* A request, as lines, with <NAME> for a placeholder. No value may reach a refusal or a host that
 * it is not bound to, and an echo of all that was sent shows none, however it is split. */
#include "tests/unit/property.h"
#include "tests/unit/proxy/secrets/rig.h"

/* Input that holds this byte is passed over, so none can spell a value by itself. */
#define RARE '~'

static const char *const values[] = {"~key/0123456789+abcdefghijklmnopqrstuvwxyz",
                                     "~bot:0123456789ab", "~aws-0123", "~id-45"};

static struct rig *rig_get(void)
{
    static struct rig rig;
    if (rig.keyring)
        return &rig;
    rig_load(&rig, "version: 1\nsecrets:\n"
                   "  KEY: {hosts: [a.test], in_headers: [X-Token, Cookie], in_query: [key],\n"
                   "        in_form: [token], add: 'basic:me'}\n"
                   "  BOT: {hosts: [a.test, lax.test], in_path: ['/bot{}/'], foreign: allow,\n"
                   "        placeholder: '1:{random}'}\n"
                   "  AWS: {hosts: [a.test], sign: {aws_sigv4: {access_key_id: 'env:A',\n"
                   "        secret_access_key: 'env:B', services: [s3, sts], regions: [r]}}}\n");
    rig_set(&rig, "KEY", values[0]);
    rig_set(&rig, "BOT", values[1]);
    rig_set(&rig, "AWS", values[2]);
    rig_set_part(&rig, "AWS", PART_ACCESS_KEY_ID, values[3]);
    return &rig;
}

static void require(bool holds)
{
    if (!holds)
        abort();
}

static struct slice read_request(struct arena *arena, struct slice text, struct head *request)
{
    struct slice line = SLICE(""), name, value;
    slice_cut(text, '\n', &line, &text);
    slice_cut(line, ' ', &request->method, &line);
    slice_cut(line, ' ', &request->host, &request->target);
    while (slice_next(&text, '\n', &line) && slice_cut(line, ':', &name, &value))
        fields_add(arena, &request->fields, name, slice_trim(value));
    request->body_length = (int64_t)text.len;
    return text;
}

static void check_echo(struct keyring *keyring, struct slice echo, uint64_t seed)
{
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(buf_free) struct buf pieces = {0};
    SCOPED(scrub_stop) struct scrubber scrubber;
    struct dice dice = {seed};
    scrub_start(&scrubber, keyring);
    for (struct slice rest = echo; rest.len;)
        buf_add(&pieces, scrub_body(&scrubber, dice_piece(&dice, &rest), false));
    buf_add(&pieces, scrub_body(&scrubber, SLICE(""), true));
    require(slice_equal(buf_slice(&pieces), scrub_text(&scrubber, &arena, echo)));
    for (size_t i = 0; i < COUNT(values); i++)
        require(slice_find(buf_slice(&pieces), slice_of(values[i])) == NOT_FOUND);
}

static void check_request(struct rig *rig, struct slice text)
{
    SCOPED(buf_free) struct buf echo = {0};
    struct arena *arena = &rig->arena;
    struct head request = {.port = 443, .uses_tls = true};
    struct slice body = read_request(arena, text, &request);
    struct injection injection;
    struct refusal refusal;
    if (!inject_judge(rig->keyring, arena, &request, &body, &injection, &refusal)) {
        for (size_t i = 0; i < COUNT(values); i++)
            require(!strstr(refusal.message, values[i]));
        return;
    }
    require(inject_apply(rig->keyring, arena, &injection, &request, &body, 0, &refusal));
    buf_add(&echo, request.target);
    for (size_t i = 0; i < request.fields.count; i++)
        buf_add(&echo, request.fields.items[i].value);
    buf_add(&echo, body);
    require(injection.names.count || slice_find_byte(buf_slice(&echo), RARE) == NOT_FOUND);
    require(!injection.names.count || slice_is(request.host, "a.test") ||
            slice_is(request.host, "lax.test"));
    require(slice_find(buf_slice(&echo), slice_of(values[2])) == NOT_FOUND);
    check_echo(rig->keyring, buf_slice(&echo), text.len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rig *rig = rig_get();
    if (slice_find_byte(slice_make(data, size), RARE) == NOT_FOUND)
        check_request(rig, rig_expand(rig, slice_make(data, size)));
    arena_reset(&rig->arena);
    return 0;
}
