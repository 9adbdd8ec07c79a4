/* postern env */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/gateway.h"
#include "policy/match.h"
#include "supervisor/environment.h"
#include "supervisor/site.h"
#include "vault/placeholder.h"

static bool choose_proxy(struct call *call, const struct sandbox_config *config,
                         struct sandbox_view *view, struct error *error)
{
    *view = environment_local_view(&config->listen.endpoint, &call->arena);
    const char *given = call_value(call, "proxy-host");
    if (!given && !config->listen.unix_path)
        return true;
    struct host host;
    bool is_bare = host_normalise(slice_of(given), &host) && view->proxy_port;
    if (!is_bare && !authority_parse(slice_of(given), view->proxy_port, &host, &view->proxy_port))
        return config->listen.unix_path
                   ? fail(error,
                          "%s listens on a Unix socket, which a proxy variable cannot name; "
                          "give --proxy-host HOST:PORT for what relays to it",
                          config->name)
                   : fail(error, "--proxy-host takes a name or an address, and perhaps a port");
    view->proxy_host = arena_text(&call->arena, slice_of(host.name));
    return true;
}

static bool choose_bundle(struct call *call, const struct gateway *gateway, const char *state,
                          struct sandbox_view *view, struct error *error)
{
    view->bundle_path = call_value(call, "ca-path");
    if (view->bundle_path)
        return true;
    SCOPED(ca_free) struct ca *ca = ca_open(state, gateway->ca_cert, gateway->ca_key, error);
    if (ca)
        view->bundle_path = environment_save_bundle(state, ca_pem(ca), &call->arena, error);
    return view->bundle_path != NULL;
}

static struct secret *read_password(const struct source *source, const char *state,
                                    struct error *error)
{
    struct keeper *keeper = keeper_new(state);
    struct secret *password = keeper_read(keeper, source, error);
    keeper_free(keeper);
    return password;
}

static void print_variables(const struct strings *variables, bool as_json)
{
    SCOPED(buf_free) struct buf out = {.wipes = true};
    if (as_json)
        environment_add_json(&out, variables);
    for (size_t i = 0; !as_json && i < variables->count; i++)
        buf_printf(&out, "%s%s", i ? "\n" : "", variables->items[i]);
    puts(buf_text(&out));
}

static bool print_environment(struct call *call, const struct gateway *gateway, const char *state,
                              struct environment_request *request, struct error *error)
{
    SCOPED(secret_free) struct secret *key = placeholder_key_open(state, error);
    SCOPED(secret_free) struct secret *password = NULL;
    if (!key || !choose_bundle(call, gateway, state, &request->view, error))
        return false;
    if (request->config->password.kind != SOURCE_NONE &&
        !(password = read_password(&request->config->password, state, error)))
        return false;
    request->placeholder_key = key;
    request->password = password;
    struct strings variables = {0};
    environment_build(request, &call->arena, &variables);
    print_variables(&variables, call_has(call, "json"));
    return true;
}

static int env(struct call *call)
{
    SCOPED(gateway_free) struct gateway *gateway = call_gateway(call);
    const struct sandbox_config *config = gateway ? call_sandbox(call, gateway) : NULL;
    const char *state = config ? call_state(call, gateway->state, true) : NULL;
    if (!state)
        return EXIT_USAGE;
    SCOPED(report_free) struct report report = {0};
    SCOPED(policy_free)
    struct policy *policy = policy_load(
        &(struct policy_request){.path = config->policy_path, .ceiling = gateway->ceiling},
        &report);
    report_print(&report, false);
    if (!policy)
        return EXIT_USAGE;
    struct error error;
    struct environment_request request = {.config = config, .policy = policy};
    if (!choose_proxy(call, config, &request.view, &error))
        return call_wrong(call, "%s", error.text);
    if (print_environment(call, gateway, state, &request, &error))
        return EXIT_OK;
    say("%s", error.text);
    return EXIT_NO;
}

static const struct option_spec options[] = {
    GATEWAY_OPTION,
    {.name = "proxy-host",
     .value = "HOST[:PORT]",
     .help = "the gateway, as the sandbox reaches it"},
    {.name = "ca-path", .value = "PATH", .help = "the bundle's path, as the sandbox sees it"},
};

const struct command command_env = {
    .summary = "prints a sandbox's variables as an env file",
    .operands = "SANDBOX",
    .details = "They are its placeholders, its proxy with its login, and the trust bundle's path.\n"
               "`postern ca --bundle` prints the bundle, to mount in a container.",
    .options = options,
    .option_count = COUNT(options),
    .least_operands = 1,
    .most_operands = 1,
    .reports = true,
    .run = env,
};
