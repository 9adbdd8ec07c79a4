#include "config/import/import.h"

#include <stdio.h>

#include "cli/commands.h"

static int run(struct call *call)
{
    const char *path = call->operands.items[0];
    path = strcmp(path, "-") == 0 ? "/dev/stdin" : path;
    SCOPED(report_free) struct report report = {0};
    SCOPED(buf_free) struct buf source = {0};
    SCOPED(buf_free) struct buf policy = {0};
    bool is_imported = config_file_read(path, &source, &report) &&
                       import_policy(buf_slice(&source), path, &policy, &report);
    report_print(&report, is_imported);
    fputs(buf_text(&policy), stdout);
    return is_imported ? EXIT_OK : EXIT_USAGE;
}

const struct command command_import = {
    .summary = "prints an OpenShell or SynthOrg policy as one of postern's",
    .operands = "FILE",
    .details =
        "The result never allows more than its source. Each field that has no equivalent is\n"
        "named on stderr; where leaving one out would allow more, the status is 2.",
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
