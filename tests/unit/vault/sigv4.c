#include <criterion/criterion.h>
#include <glob.h>
#include <jansson.h>

#include "base/clock.h"
#include "base/file.h"
#include "vault/sigv4.h"

static struct arena arena;

static struct slice contents(const char *folder, const char *name)
{
    SCOPED(buf_free) struct buf text = {0};
    struct error error;
    cr_assert(file_read(arena_format(&arena, "%s/%s", folder, name), MIB, &text, &error));
    return arena_copy(&arena, buf_slice(&text));
}

static void add_header(struct sigv4_request *request, struct slice name, struct slice value)
{
    request->headers =
        arena_extend(&arena, request->headers, request->header_count, sizeof *request->headers);
    request->headers[request->header_count++] = (struct sigv4_header){name, value};
}

static void read_request(struct slice text, struct sigv4_request *request)
{
    struct slice line, name, value;
    cr_assert(slice_next(&text, '\n', &line) && slice_cut(line, ' ', &request->method, &line));
    request->target = slice_head(line, slice_find_last_byte(line, ' '));
    while (slice_next(&text, '\n', &line) && line.len) {
        if (line.ptr[0] == ' ' && request->headers)
            request->headers[request->header_count - 1].value.len += line.len + 1;
        else if (slice_cut(line, ':', &name, &value))
            add_header(request, name, value);
    }
    request->digest = sigv4_digest(&arena, text);
}

static struct slice text_of(const json_t *object, const char *name)
{
    return slice_of(json_string_value(json_object_get(object, name)));
}

static void check_case(const char *folder)
{
    json_t *context = json_loads(contents(folder, "context.json").ptr, 0, NULL);
    const json_t *keys = json_object_get(context, "credentials");
    int64_t time = 0;
    cr_assert(clock_parse_time(text_of(context, "timestamp"), &time));
    struct sigv4_request request = {
        .time = sigv4_time(&arena, time),
        .region = text_of(context, "region"),
        .service = text_of(context, "service"),
        .normalises_path = json_is_true(json_object_get(context, "normalize")),
        .encodes_path = true,
    };
    read_request(contents(folder, "request.txt"), &request);
    add_header(&request, SLICE("X-Amz-Date"), request.time);
    if (json_is_true(json_object_get(context, "sign_body")))
        add_header(&request, SLICE("X-Amz-Content-Sha256"), request.digest);
    if (text_of(keys, "token").len && !json_is_true(json_object_get(context, "omit_session_token")))
        add_header(&request, SLICE("X-Amz-Security-Token"), text_of(keys, "token"));
    SCOPED(secret_free) struct secret *key = secret_new(text_of(keys, "secret_access_key"));
    struct sigv4_result got = sigv4_sign(&arena, &request, text_of(keys, "access_key_id"), key);
    cr_expect_str_eq(got.canonical_request.ptr,
                     contents(folder, "header-canonical-request.txt").ptr, "%s", folder);
    cr_expect_str_eq(got.string_to_sign.ptr, contents(folder, "header-string-to-sign.txt").ptr,
                     "%s", folder);
    cr_expect_str_eq(got.signature.ptr, contents(folder, "header-signature.txt").ptr, "%s", folder);
    cr_expect(strstr(contents(folder, "header-signed-request.txt").ptr, got.authorization.ptr),
              "%s", folder);
    json_decref(context);
}

Test(sigv4, passes_the_published_suite)
{
    glob_t cases;
    if (glob("../shared/data/sigv4/*/", 0, NULL, &cases) != 0)
        cr_skip_test("AWS's signing suite is not beside the checkout");
    cr_expect_eq(cases.gl_pathc, 38);
    for (size_t i = 0; i < cases.gl_pathc; i++)
        check_case(cases.gl_pathv[i]);
    globfree(&cases);
    arena_free(&arena);
}
