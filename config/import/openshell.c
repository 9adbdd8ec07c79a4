/* NVIDIA OpenShell's sandbox policies, and the presets that are fragments of them. */
#include "config/import/endpoint.h"
#include "policy/cover.h"
#include "policy/glob.h"

/* Endpoints are compared in pairs. */
#define ENDPOINT_LIMIT 5000

/* Sets `programs` to a list, or to NULL for any program. False where none may connect. */
static bool read_binaries(struct importer *importer, const struct node *entry,
                          struct node **programs)
{
    const struct node *binaries = node_get(entry, "binaries");
    struct node *list = import_node(importer, entry, NODE_LIST);
    bool takes_any = !binaries;
    if (!binaries)
        import_remark(
            importer, entry,
            "an entry with no `binaries` is for any program, as OpenShell's tools read it, "
            "though its proxy may let none through; add `programs` to narrow its rules");
    for (size_t i = 0; i < node_item_count(binaries); i++) {
        const struct node *binary = node_item(binaries, i);
        if (binary->kind != NODE_SCALAR)
            import_fields(importer, binary, "a binary", "path", "harness");
        const char *path =
            binary->kind == NODE_SCALAR ? binary->text : import_text(importer, binary, "path");
        if (path && (strcmp(path, "/**") == 0 || strcmp(path, "**") == 0))
            takes_any = true;
        else if (path && path[0] == '/')
            node_append_text(&importer->arena, list, path);
        else if (slice_starts(slice_of(path), "**/"))
            node_append_text(&importer->arena, list, arena_format(&importer->arena, "/%s", path));
        else
            import_remark(importer, binary,
                          "one of `binaries` has no absolute `path`, and is left out");
    }
    if (!takes_any && list->count == 0)
        import_remark(importer, entry,
                      "an entry whose `binaries` name no program allows nothing, and is left out");
    *programs = takes_any ? NULL : list;
    return takes_any || list->count;
}

static bool share_a_port(const struct node *a, const struct node *b)
{
    const struct node *first = node_get(a, node_get(a, "ports") ? "ports" : "port");
    const struct node *second = node_get(b, node_get(b, "ports") ? "ports" : "port");
    for (size_t i = 0; i < node_item_count(first); i++)
        for (size_t j = 0; j < node_item_count(second); j++)
            if (strcmp(node_item(first, i)->text, node_item(second, j)->text) == 0)
                return true;
    return false;
}

static bool share_a_destination(const struct node *a, const struct node *b)
{
    const char *first = node_get_text(a, "host"), *second = node_get_text(b, "host");
    return (!first || !second || slice_is_nocase(slice_of(first), second) ||
            hosts_overlap(first, second)) &&
           share_a_port(a, b);
}

static struct slice path_of(const struct node *endpoint)
{
    struct slice path = slice_of(node_get_text(endpoint, "path"));
    return path.len ? path : SLICE("/**");
}

/* There, the endpoint with the narrower path takes a request from the wider; here, rules add up. */
static void check_overlaps(struct importer *importer, const struct node *endpoints)
{
    for (size_t i = 0; i < endpoints->count; i++) {
        const struct node *a = node_item(endpoints, i);
        for (size_t j = 0; node_get_text(a, "path") && j < endpoints->count; j++) {
            const struct node *b = node_item(endpoints, j);
            if (!slice_equal(path_of(a), path_of(b)) && share_a_destination(a, b) &&
                !slice_equal(slice_of(node_get_text(a, "protocol")),
                             slice_of(node_get_text(b, "protocol"))) &&
                globs_overlap(path_of(a), path_of(b), '/'))
                import_refuse(
                    importer, a,
                    "this `path` overlaps the endpoint on line %u, which has "
                    "another `protocol`, and their rules would add up; give the two paths "
                    "that do not overlap",
                    b->line);
        }
    }
}

static void add_network(struct importer *importer, const struct node *entries)
{
    struct node *all = node_new(&importer->arena, NODE_LIST);
    if (entries && entries->kind != NODE_MAP && entries->kind != NODE_NULL)
        import_refuse(importer, entries,
                      "`network_policies` is no mapping; give each entry a name");
    for (size_t i = 0; entries && entries->kind == NODE_MAP && i < entries->count; i++) {
        const struct node *entry = entries->entries[i].value,
                          *endpoints = node_get(entry, "endpoints");
        struct node *programs = NULL;
        if (!import_fields(importer, entry, "an entry", "name endpoints binaries", "") ||
            !read_binaries(importer, entry, &programs))
            continue;
        for (size_t j = 0; j < node_item_count(endpoints); j++) {
            import_endpoint(importer, node_item(endpoints, j), programs);
            node_append(&importer->arena, all, node_item(endpoints, j));
        }
    }
    if (all->count > ENDPOINT_LIMIT) {
        import_refuse(importer, entries, "this has more than %d endpoints; import it in parts",
                      ENDPOINT_LIMIT);
        return;
    }
    check_overlaps(importer, all);
}

static void add_filesystem(struct importer *importer, const struct node *filesystem)
{
    if (!import_fields(importer, filesystem, "`filesystem_policy`",
                       "include_workdir read_only read_write", ""))
        return;
    import_paths(importer, filesystem, "read_only", "read");
    import_paths(importer, filesystem, "read_write", "write");
    if (!import_flag(importer, filesystem, "include_workdir", false) &&
        !import_has_path(filesystem, "read_write", "/sandbox") &&
        !import_has_path(filesystem, "read_write", WORKSPACE))
        import_read_only_project(importer, filesystem, "include_workdir");
}

static void add_process(struct importer *importer, const struct node *process)
{
    if (!import_fields(importer, process, "`process`", "run_as_user", "run_as_group"))
        return;
    const char *user = import_text(importer, process, "run_as_user");
    if (user && strcmp(user, "sandbox") == 0)
        import_remark(
            importer, process,
            "`run_as_user: sandbox` is a user of OpenShell's images, and "
            "is left out; the command has no capabilities, and process.user can name a user");
    else if (user)
        import_put_text(importer,
                        node_section(&importer->arena, importer->policy, "process", NODE_MAP),
                        "user", user);
}

void import_openshell(struct importer *importer, const struct node *root)
{
    import_fields(
        importer, root, "the file",
        "version preset filesystem_policy landlock process network_policies network_middlewares",
        "");
    const char *version = import_text(importer, root, "version");
    const struct node *middlewares = node_get(root, "network_middlewares");
    if (version && strcmp(version, "1") != 0)
        import_refuse(importer, node_get(root, "version"), "only `version: 1` is known");
    if (middlewares && (middlewares->count || middlewares->kind == NODE_SCALAR))
        import_refuse(importer, middlewares,
                      "`network_middlewares` has no equivalent, and traffic "
                      "would pass unfiltered; remove it to import the rest");
    if (node_get(root, "landlock"))
        import_remark(importer, node_get(root, "landlock"),
                      "`landlock` has no equivalent: `run` "
                      "confines files by mounts, with Landlock beneath them");
    add_network(importer, node_get(root, "network_policies"));
    add_filesystem(importer, node_get(root, "filesystem_policy"));
    add_process(importer, node_get(root, "process"));
}
