/* The importers. What they print is YAML that parses. */
#include "config/import/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(report_free) struct report report = {0};
    SCOPED(buf_free) struct buf policy = {0};
    if (import_policy(slice_make(data, size), "f", &policy, &report) &&
        !node_parse(buf_slice(&policy), "f", &report.arena, &report))
        __builtin_trap();
    return 0;
}
