#include "policy/cover.h"
#include "policy/glob.h"
#include "policy/prefixes.h"
#include "tests/unit/config/loading.h"
#include "tests/unit/property.h"

Test(match, hosts_have_one_spelling)
{
    static const char *const cases[][2] = {
        {"Example.COM.", "example.com"},
        {"[::FFFF:1.2.3.4]", "1.2.3.4"},
        {"[0:0::1]", "::1"},
        {"a_b.1x", "a_b.1x"},
        {"0x7f.1", NULL},
        {"2130706433", NULL},
        {"127.1", NULL},
        {"0177.0.0.1", NULL},
        {"a.0x", NULL},
        {"a..b", NULL},
        {"a.b..", NULL},
        {".a", NULL},
        {"", NULL},
        {"a b", NULL},
        {"a%2eb", NULL},
        {"b\xc3\xbc.example", NULL},
        {"fe80::1%lo", NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct host host;
        cr_assert_eq(host_normalise(slice_of(cases[i][0]), &host), cases[i][1] != NULL, "%s",
                     cases[i][0]);
        if (cases[i][1])
            cr_assert_str_eq(host.name, cases[i][1]);
    }
}

Test(match, urls)
{
    struct url url;
    cr_assert(url_parse(SLICE("HTTP://[::1]:81/a?b#c"), &url));
    cr_assert(!url.uses_tls && url.port == 81 && slice_is(url.path, "/a") &&
              slice_is(url.query, "b"));
    static const char *const wrong[] = {"https://u@h/", "https://h:0",   "https://h:65536",
                                        "https://::1/", "ftp://h",       "https://",
                                        "https://h:/",  "https://h/a b", "https://a\\@b/"};
    for (size_t i = 0; i < COUNT(wrong); i++)
        cr_assert_not(url_parse(slice_of(wrong[i]), &url), "%s", wrong[i]);
}

Test(match, host_patterns)
{
    cr_assert(host_matches("*.a.org", SLICE("x.a.org")));
    cr_assert_not(host_matches("*.a.org", SLICE("x.y.a.org")));
    cr_assert(host_matches("**.a.org", SLICE("x.y.a.org")));
    cr_assert_not(host_matches("**.a.org", SLICE("a.org")));
    cr_assert_not(host_matches("**.a.org", SLICE("xa.org")));
    cr_assert_not(host_matches("*.*.*.*", SLICE("1.2.3.4")));
    cr_assert(host_matches("**", SLICE("1.2.3.4")));
}

Test(match, dot_segments_in_any_spelling)
{
    static const char *const wrong[] = {"/a/../b",
                                        "/a/.",
                                        "/%2e%2E/b",
                                        "/a%2f..%2fb",
                                        "/a/..;x/b",
                                        "/a\\..\\b",
                                        "/a/%252e%252e/b",
                                        "/a/.%2e",
                                        "/..%5cb",
                                        "/..%00",
                                        "a",
                                        "",
                                        "/a#b"};
    for (size_t i = 0; i < COUNT(wrong); i++)
        cr_assert_not(path_is_plain(slice_of(wrong[i])), "%s", wrong[i]);
    static const char *const plain[] = {"/", "/.git/x", "/a...b", "/...", "/a/..b", "/100%", "//a"};
    for (size_t i = 0; i < COUNT(plain); i++)
        cr_assert(path_is_plain(slice_of(plain[i])), "%s", plain[i]);
}

Test(match, an_allow_needs_every_reading_and_a_deny_any)
{
    static const struct {
        const char *pattern, *path;
        bool is_allowed, is_caught;
    } cases[] = {
        {"/a/**", "/a", true, true},         {"/a/**", "/a/b/c", true, true},
        {"/a/**", "/ab", false, false},      {"/a/**/z", "/a/z", true, true},
        {"/a/*", "/a/b/c", false, false},    {"/a/*", "/a/b%2Fc", false, true},
        {"/a/*", "/a/b\\c", false, true},    {"/a/**", "/a/b%2fc", true, true},
        {"/a/**", "/%61/b", false, true},    {"/a/b", "/a%2Fb", false, true},
        {"/a/b", "//a///b", false, true},    {"/a/*/c", "/a//c", false, true},
        {"/a/b", "/a;x=1/b", false, true},   {"/*.txt", "/key;.txt", false, true},
        {"/a/b", "/A/B/", false, true},      {"/@s%2Fp", "/@s%2fp", true, true},
        {"/%61dmin", "/admin", false, true}, {"/a%2A", "/ab", false, false},
        {"/a%2A", "/a*", true, true},        {"/a%20b", "/a%20b", true, true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct slice path = slice_of(cases[i].path);
        cr_assert_eq(paths_allow(STRINGS(cases[i].pattern), path), cases[i].is_allowed, "case %zu",
                     i);
        cr_assert_eq(paths_catch(STRINGS(cases[i].pattern), path), cases[i].is_caught, "case %zu",
                     i);
    }
}

static const char *random_text(struct arena *arena, struct dice *dice, const char *const *pieces,
                               size_t piece_count)
{
    SCOPED(buf_free) struct buf text = {0};
    buf_add_byte(&text, '/');
    for (size_t left = dice_roll(dice, 6); left; left--)
        buf_add_text(&text, pieces[dice_roll(dice, piece_count)]);
    return arena_text(arena, buf_slice(&text));
}

/* The definition, written the slow and obvious way. */
static bool reference(const char *pattern, const char *text)
{
    if (strncmp(pattern, "/**", 3) == 0 && (!pattern[3] || pattern[3] == '/') &&
        reference(pattern + 3, text))
        return true;
    if (*pattern != '*')
        return *pattern == *text && (!*text || reference(pattern + 1, text + 1));
    return reference(pattern + 1, text) ||
           (*text && (*text != '/' || pattern[1] == '*') && reference(pattern, text + 1));
}

Test(match, globs_agree_with_their_definition)
{
    static const char *const pieces[] = {"a", "b", "/", "/", "*", "**"};
    struct glob_style style = {.separator = '/', .skips_segments = true};
    struct dice dice = {1};
    size_t matched = 0, covered = 0;
    for (int round = 0; round < 200000; round++) {
        SCOPED(arena_free) struct arena arena = {0};
        const char *narrow = random_text(&arena, &dice, pieces, 6),
                   *wide = random_text(&arena, &dice, pieces, 6);
        const char *text = random_text(&arena, &dice, pieces, 4);
        bool matches = glob_matches(slice_of(narrow), slice_of(text), style);
        cr_assert_eq(matches, reference(narrow, text), "%s %s", narrow, text);
        matched += matches;
        if (matches && paths_cover(STRINGS(wide), slice_of(narrow))) {
            cr_assert(reference(wide, text), "%s does not cover %s at %s", wide, narrow, text);
            covered++;
        }
        if (ref_matches(narrow, slice_of(text)) && ref_matches(wide, slice_of(text)))
            cr_assert(globs_overlap(slice_of(wide), slice_of(narrow), '/'), "%s %s", wide, narrow);
    }
    cr_assert(matched > 1000 && covered > 1000);
}

Test(match, many_stars_do_not_backtrack, .timeout = 120)
{
    SCOPED(buf_free) struct buf name = {0};
    for (int i = 0; i < 60000; i++)
        buf_add_byte(&name, 'a');
    cr_assert_not(name_matches("*a*a*a*a*a*a*a*a*a*a*a*a*b", buf_slice(&name)));
}

Test(match, learned_prefixes_allow_every_path_that_they_came_from)
{
    static const char *const pieces[] = {"a",
                                         "b",
                                         "c",
                                         "-",
                                         "/",
                                         "/",
                                         "/",
                                         "%2F",
                                         "%41",
                                         ";x",
                                         "*",
                                         "\\",
                                         "0123456789abcdef0123456789abcdef"};
    struct dice dice = {2};
    for (int round = 0; round < 500; round++) {
        SCOPED(arena_free) struct arena arena = {0};
        struct strings paths = {0}, patterns = {0};
        for (size_t left = 1 + dice_roll(&dice, 40); left; left--) {
            const char *path = random_text(&arena, &dice, pieces, COUNT(pieces));
            strings_add(&arena, &paths, path);
            strings_add(&arena, &patterns, prefix_for_path(&arena, slice_of(path)));
        }
        prefixes_shorten(&arena, &patterns);
        cr_assert_leq(patterns.count, PREFIX_LIMIT);
        for (size_t i = 0; i < paths.count; i++)
            cr_assert(paths_allow(&patterns, slice_of(paths.items[i])), "%s", paths.items[i]);
    }
}

Test(match, prefixes_stay_as_deep_as_they_can)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct strings patterns = {0};
    strings_add(&arena, &patterns, "/user");
    for (int i = 0; i < 30; i++)
        strings_add(&arena, &patterns, arena_format(&arena, "/repos/acme/issues/%d", i));
    prefixes_shorten(&arena, &patterns);
    cr_assert_eq(patterns.count, 2);
    cr_assert_str_eq(patterns.items[0], "/repos/acme/issues/**");
    cr_assert_str_eq(patterns.items[1], "/user");
}
