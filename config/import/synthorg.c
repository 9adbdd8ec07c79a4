/* SynthOrg's sandbox policy: the form with four domains, and the older flat one. */
#include "config/import/importer.h"
#include "policy/known.h"

#define NETWORK_FIELDS "allowed_hosts dns_allowed loopback_allowed"
#define CONTAINER_FIELDS "mount_mode memory_limit cpu_limit pids_limit timeout_seconds"

static void add_host(struct importer *importer, const struct node *entry)
{
    if (import_skips_host(importer, entry))
        return;
    struct node *rules = import_section(importer, "network", "allow", NODE_LIST);
    const char *colon = strrchr(entry->text, ':');
    if (!colon || is_web_port(colon + 1) || colon[1] == '/') {
        node_append(&importer->arena, rules, entry);
        return;
    }
    struct node *rule = import_node(importer, entry, NODE_MAP);
    import_put_text(importer, rule, "host", entry->text);
    import_put_text(importer, rule, "protocol", "tcp");
    node_append(&importer->arena, rules, rule);
}

static void remark_on_switches(struct importer *importer, const struct node *network)
{
    if (node_get(network, "dns_allowed"))
        import_remark(importer, node_get(network, "dns_allowed"), "`dns_allowed` needs no key: %s",
                      import_flag(importer, network, "dns_allowed", true)
                          ? "allowed names resolve, and no others"
                          : "the sandbox's queries never leave it, and postern looks up allowed "
                            "names itself");
    if (node_get(network, "loopback_allowed"))
        import_remark(
            importer, node_get(network, "loopback_allowed"), "`loopback_allowed` %s",
            import_flag(importer, network, "loopback_allowed", true)
                ? "needs no key: a sandbox has its own loopback, and never the host's"
                : "has no equivalent: a sandbox keeps its own loopback, though never the host's");
}

/* Returns whether the source had a network at all. */
static bool add_network(struct importer *importer, const struct node *network, const char *mode_key)
{
    const struct node *hosts = node_get(network, "allowed_hosts"),
                      *at = node_get(network, mode_key);
    struct slice mode = slice_of(import_text(importer, network, mode_key));
    bool is_connected = slice_is_nocase(mode, "bridge") || slice_is_nocase(mode, "host");
    if (mode.len && !is_connected && !slice_is_nocase(mode, "none"))
        import_refuse(importer, at, "that `%s` is not known; write none, bridge or host", mode_key);
    if (!is_connected && node_item_count(hosts))
        import_remark(importer, hosts,
                      "`allowed_hosts` is left out, since `%s` is not bridge or "
                      "host, and so nothing could be reached",
                      mode_key);
    if (is_connected && node_item_count(hosts) == 0)
        import_remark(importer, at,
                      "`%s: %s` without `allowed_hosts` reached everything, and this "
                      "reaches nothing; find the hosts with `postern run --learn`",
                      mode_key, mode.ptr);
    else if (slice_is_nocase(mode, "host"))
        import_remark(importer, at,
                      "`%s: host` has no equivalent: the sandbox gets its own network, "
                      "with `allowed_hosts`",
                      mode_key);
    for (size_t i = 0; is_connected && i < node_item_count(hosts); i++)
        add_host(importer, node_item(hosts, i));
    remark_on_switches(importer, network);
    return is_connected;
}

static void add_process(struct importer *importer, const struct node *process)
{
    static const char *const lists[][2] = {{"allowed_executables", "allow"},
                                           {"deny_executables", "deny"}};
    if (!import_fields(importer, process, "`process`",
                       "max_processes allowed_executables deny_executables", NULL))
        return;
    for (size_t i = 0; i < COUNT(lists); i++) {
        const struct node *names = node_get(process, lists[i][0]);
        for (size_t j = 0; j < node_item_count(names); j++)
            node_append(&importer->arena,
                        import_section(importer, "process", lists[i][1], NODE_LIST),
                        node_item(names, j));
    }
    if (import_text(importer, process, "max_processes"))
        node_put(&importer->arena, import_section(importer, "process", "limits", NODE_MAP),
                 "processes", node_get(process, "max_processes"));
}

static void add_provider(struct importer *importer, const struct node *name)
{
    struct arena *arena = &importer->arena;
    const struct known_provider *known = known_provider_named(slice_of(name->text));
    if (!known || !known->url || !known->host) {
        import_remark(importer, name,
                      "`%s` of `allowed_providers` is left out, since its address is "
                      "not known; add it under inference.providers",
                      name->text);
        return;
    }
    char *secret = arena_format(arena, "%s_API_KEY", known->name);
    for (char *c = secret; *c; c++)
        *c = (char)(*c >= 'a' && *c <= 'z' ? *c - ('a' - 'A') : *c);
    node_section(arena, node_section(arena, importer->policy, "secrets", NODE_MAP), secret,
                 NODE_MAP);
    struct node *provider = import_node(importer, name, NODE_MAP);
    import_put_text(importer, provider, "secret", secret);
    node_append_text(arena, node_section(arena, provider, "models", NODE_LIST), "*");
    node_put(arena, import_section(importer, "inference", "providers", NODE_MAP), known->name,
             provider);
}

static void add_inference(struct importer *importer, const struct node *inference,
                          bool is_connected)
{
    if (!import_fields(importer, inference, "`inference`", "route_through_proxy allowed_providers",
                       NULL))
        return;
    const struct node *names = node_get(inference, "allowed_providers");
    bool is_routed = import_flag(importer, inference, "route_through_proxy", false);
    if (is_routed && is_connected) {
        import_section(importer, "inference", "providers", NODE_MAP);
        import_remark(importer, inference,
                      "`route_through_proxy` becomes an `inference` section, "
                      "in which each of `allowed_providers` takes its key from NAME_API_KEY");
        for (size_t i = 0; i < node_item_count(names); i++)
            add_provider(importer, node_item(names, i));
    } else if (is_routed || node_item_count(names)) {
        import_remark(importer, inference,
                      "`route_through_proxy` and `allowed_providers` are left "
                      "out, since %s",
                      is_routed ? "there was no network" : "calls were not routed");
    }
}

/* The settings of the container, which stand beside either form. */
static void add_container(struct importer *importer, const struct node *root)
{
    static const struct {
        const char *field, *key, *unit;
    } limits[] = {{"memory_limit", "memory", ""},
                  {"cpu_limit", "cpus", ""},
                  {"pids_limit", "processes", ""},
                  {"timeout_seconds", "time", "s"}};
    for (size_t i = 0; i < COUNT(limits); i++) {
        struct slice value = slice_of(import_text(importer, root, limits[i].field));
        if (!value.len)
            continue;
        if (limits[i].unit[0])
            value = slice_head(value, slice_find_byte(value, '.'));
        struct node *limit = import_node(importer, node_get(root, limits[i].field), NODE_SCALAR);
        limit->text = arena_format(&importer->arena, "%.*s%s", SLICE_ARGS(value), limits[i].unit);
        node_put(&importer->arena, import_section(importer, "process", "limits", NODE_MAP),
                 limits[i].key, limit);
    }
    const char *mode = import_text(importer, root, "mount_mode");
    if (mode && !slice_is_nocase(slice_of(mode), "rw"))
        import_read_only_project(importer, node_get(root, "mount_mode"), "mount_mode");
}

static void add_filesystem(struct importer *importer, const struct node *filesystem)
{
    if (!import_fields(importer, filesystem, "`filesystem`", "read_paths write_paths deny_paths",
                       NULL))
        return;
    import_paths(importer, filesystem, "read_paths", "read");
    import_paths(importer, filesystem, "write_paths", "write");
    import_paths(importer, filesystem, "deny_paths", "deny");
    if (!import_has_path(filesystem, "write_paths", WORKSPACE))
        import_read_only_project(importer, filesystem, "write_paths");
}

void import_synthorg(struct importer *importer, const struct node *root)
{
    add_container(importer, root);
    /* In a sandbox's settings, the newer form lies under `policy`, and overrides the older. */
    const struct node *nested = node_get(root, "policy");
    bool is_nested = nested && nested->kind == NODE_MAP;
    if (is_nested) {
        import_fields(importer, root, "the file", "policy " CONTAINER_FIELDS, NULL);
        root = nested;
    }
    const struct node *network = node_get(root, "network");
    bool is_flat = !network || network->kind != NODE_MAP;
    import_fields(importer, root, "the file",
                  arena_format(&importer->arena, "filesystem network process inference %s %s",
                               is_flat ? NETWORK_FIELDS : "", is_nested ? "" : CONTAINER_FIELDS),
                  NULL);
    if (!is_flat)
        import_fields(importer, network, "`network`", "mode " NETWORK_FIELDS, NULL);
    bool is_connected =
        is_flat ? add_network(importer, root, "network") : add_network(importer, network, "mode");
    add_inference(importer, node_get(root, "inference"), is_connected);
    add_filesystem(importer, node_get(root, "filesystem"));
    add_process(importer, node_get(root, "process"));
}
