#include "netpolicy/process.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "netpolicy/netns.h"

#define DEPTH_LIMIT 1024

struct proc_path proc_path(pid_t pid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

pid_t proc_next(DIR *folder)
{
    uint64_t number;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (slice_to_number(slice_of(entry->d_name), INT32_MAX, &number) && number > 0)
            return (pid_t)number;
    return 0;
}

/* `value` ends at a line end within a NUL-ended text. */
static void read_field(struct slice name, struct slice value, struct process_status *status)
{
    struct slice uid;
    if (slice_is(name, "Name"))
        snprintf(status->name, sizeof status->name, "%.*s", SLICE_ARGS(value));
    else if (slice_is(name, "PPid"))
        status->parent = (pid_t)strtol(value.ptr, NULL, 10);
    else if (slice_is(name, "CapPrm"))
        status->permitted = strtoull(value.ptr, NULL, 16);
    else if (slice_is(name, "CapBnd"))
        status->bounding = strtoull(value.ptr, NULL, 16);
    else if (slice_is(name, "NoNewPrivs"))
        status->has_no_new_privileges = slice_is(value, "1");
    else if (slice_is(name, "Uid"))
        for (size_t i = 0; i < COUNT(status->uids) && slice_next(&value, '\t', &uid); i++)
            status->uids[i] = (uint32_t)strtoul(uid.ptr, NULL, 10);
}

bool process_read_status(pid_t pid, struct process_status *status)
{
    struct error ignored;
    SCOPED(buf_free) struct buf text = {0};
    *status = (struct process_status){0};
    if (!file_read(proc_path(pid, "status").text, MIB, &text, &ignored))
        return false;
    struct slice rest = slice_of(buf_text(&text)), line, name, value;
    while (slice_next(&rest, '\n', &line))
        if (slice_cut(line, ':', &name, &value) && value.len > 1)
            read_field(name, slice_from(value, 1), status);
    return true;
}

bool process_is_within(pid_t pid, pid_t ancestor)
{
    struct process_status status;
    for (int depth = 0; depth < DEPTH_LIMIT && pid > 0; depth++) {
        if (pid == ancestor)
            return true;
        pid = process_read_status(pid, &status) ? status.parent : 0;
    }
    return false;
}

uint64_t process_netns(pid_t pid)
{
    return namespace_inode_at(proc_path(pid, "ns/net").text);
}
