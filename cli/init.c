#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/commands.h"

/* Only whether these files exist is looked at, so a checkout chooses nothing but a preset's name.
 */
static const struct {
    const char *file, *preset;
} signs[] = {
    {"pyproject.toml", "pypi"}, {"requirements.txt", "pypi"}, {"setup.py", "pypi"},
    {"package.json", "npm"},    {"Cargo.toml", "crates"},     {"go.mod", "go"},
    {"pom.xml", "maven"},
};

static const char starter[] =
    "# What a sandbox may do. All that no rule allows is denied.\n"
    "#   postern run -p FILE -- CMD                  run a command under this policy\n"
    "#   postern why -p FILE GET https://HOST/PATH   see what decides a request\n"
    "#   postern run -p FILE --learn NEW -- CMD      find the rules that a job needs\n"
    "version: 1\n"
    "\n"
    "network:\n"
    "  # Download only: github, pypi, npm, crates, go, maven, apt, huggingface.\n"
    "  presets: [%s]\n"
    "  allow:\n"
    "    # - docs.example.com\n"
    "    # - {host: api.github.com, methods: [GET, POST], paths: [\"/repos/OWNER/REPO/**\"]}\n"
    "\n"
    "# The sandbox gets a placeholder; the real value goes only to these hosts.\n"
    "secrets:\n"
    "  # GITHUB_TOKEN: {hosts: [api.github.com]}\n"
    "  # OPENAI_API_KEY: {}\n"
    "\n"
    "# inference:\n"
    "#   providers:\n"
    "#     openai: {secret: OPENAI_API_KEY, models: [\"gpt-5*\"]}\n"
    "#   budget: {tokens: 2000000, per: day}\n"
    "\n"
    "# The working directory is writable and system folders are read-only; the rest is absent.\n"
    "filesystem:\n"
    "  deny: [.env]\n"
    "\n"
    "# process:\n"
    "#   deny: [terraform, kubectl]\n"
    "#   limits: {memory: 4GiB, time: 30m}\n";

static void add_starter(struct buf *out)
{
    SCOPED(buf_free) struct buf presets = {0};
    for (size_t i = 0; i < COUNT(signs); i++)
        if (access(signs[i].file, F_OK) == 0 && !slice_ends(buf_slice(&presets), signs[i].preset))
            buf_printf(&presets, "%s%s", buf_len(&presets) ? ", " : "", signs[i].preset);
    buf_printf(out, starter, buf_text(&presets));
}

static int run(struct call *call)
{
    const char *path = call->operands.count ? call->operands.items[0] : "postern.yaml";
    SCOPED(buf_free) struct buf text = {0};
    add_starter(&text);
    if (strcmp(path, "-") == 0) {
        fputs(buf_text(&text), stdout);
        return EXIT_OK;
    }
    SCOPED(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 && errno == EEXIST)
        return call_wrong(call, "%s already exists and was left as it is; give another name", path);
    if (fd < 0 || !fd_write_all(fd, buf_slice(&text))) {
        say("cannot write %s: %s", path, strerror(errno));
        return EXIT_NO;
    }
    say("wrote %s; try it with `postern run -p %s -- CMD`", path, path);
    return EXIT_OK;
}

const struct command command_init = {
    .summary = "writes a starter policy",
    .operands = "[FILE]",
    .details =
        "FILE is postern.yaml by default, and is never overwritten; - prints the policy. It\n"
        "names the presets for the package managers that the working directory uses.",
    .most_operands = 1,
    .run = run,
};
