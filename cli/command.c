#include "cli/command.h"

#include <stdio.h>

#include "base/buf.h"

struct given_option {
    const struct option_spec *spec;
    const char *value;
};

static const struct option_spec common_options[] = {
    {.name = "state", .value = "DIR", .help = "the state folder: CA, vault, log and ledger"},
    {.name = "help", .letter = 'h', .help = "print this and exit"},
    {.name = "json", .help = "report in JSON"},
};

/* The command's own options and then the common ones; NULL past the end. */
static const struct option_spec *option_at(const struct command *command, size_t index)
{
    if (index < command->option_count)
        return &command->options[index];
    index -= command->option_count;
    return index < COUNT(common_options) - !command->reports ? &common_options[index] : NULL;
}

static const struct given_option *find_given(const struct call *call, const char *option)
{
    for (size_t i = 0; i < call->given_count; i++)
        if (strcmp(call->given[i].spec->name, option) == 0)
            return &call->given[i];
    return NULL;
}

bool call_has(const struct call *call, const char *option)
{
    return find_given(call, option) != NULL;
}

const char *call_value(const struct call *call, const char *option)
{
    const struct given_option *given = find_given(call, option);
    return given ? given->value : NULL;
}

struct strings call_values(struct call *call, const char *option)
{
    struct strings values = {0};
    for (size_t i = 0; i < call->given_count; i++)
        if (strcmp(call->given[i].spec->name, option) == 0)
            strings_add(&call->arena, &values, call->given[i].value);
    return values;
}

int call_wrong_status(const struct call *call)
{
    return call->command->runs_others ? EXIT_RUN_FAILED : EXIT_USAGE;
}

int call_wrong(const struct call *call, const char *format, ...)
{
    SCOPED(buf_free) struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    say("%s; see `postern %s --help`", buf_text(&text), call->name);
    return call_wrong_status(call);
}

static const struct option_spec *find_spec(const struct command *command, struct slice flag)
{
    bool is_long = slice_skip(&flag, "--");
    const struct option_spec *spec;
    for (size_t i = 0; (spec = option_at(command, i)); i++)
        if (is_long ? slice_is(flag, spec->name) : flag.len == 2 && flag.ptr[1] == spec->letter)
            break;
    return spec;
}

/* Reads the option at argv[*at], and moves past its value. */
static bool take_option(struct call *call, int argc, char *const *argv, int *at,
                        struct error *error)
{
    struct slice flag, attached;
    bool has_attached = slice_cut(slice_of(argv[*at]), '=', &flag, &attached);
    const struct option_spec *spec = find_spec(call->command, flag);
    if (!spec)
        return fail(error, "there is no option %.*s", SLICE_ARGS(flag));
    if (!spec->repeats && call_has(call, spec->name))
        return fail(error, "--%s is given twice", spec->name);
    if (!spec->value && has_attached)
        return fail(error, "--%s takes no value", spec->name);
    const char *value = has_attached ? attached.ptr : "";
    if (spec->value && !has_attached && *at + 1 < argc)
        value = argv[++*at];
    if (spec->value && !*value)
        return fail(error, "--%s needs its %s", spec->name, spec->value);
    call->given = arena_extend(&call->arena, call->given, call->given_count, sizeof *call->given);
    call->given[call->given_count++] = (struct given_option){spec, value};
    return true;
}

static bool take_arguments(struct call *call, int argc, char *const *argv, struct error *error)
{
    bool takes_options = true;
    for (int at = 0; at < argc; at++) {
        if (takes_options && strcmp(argv[at], "--") == 0) {
            takes_options = false;
        } else if (takes_options && argv[at][0] == '-' && argv[at][1]) {
            if (!take_option(call, argc, argv, &at, error))
                return false;
        } else {
            strings_add(&call->arena, &call->operands, argv[at]);
            takes_options = takes_options && !call->command->runs_others;
        }
    }
    return true;
}

static bool is_complete(const struct call *call, struct error *error)
{
    const struct command *command = call->command;
    for (size_t i = 0; i < command->option_count; i++)
        if (command->options[i].is_required && !call_has(call, command->options[i].name))
            return fail(error, "--%s %s is missing", command->options[i].name,
                        command->options[i].value);
    if (call->operands.count < command->least_operands)
        return fail(error, "%s needs %s", call->name, command->operands);
    /* The extra word is not repeated: it may be a secret typed in the wrong place. */
    if (call->operands.count > command->most_operands)
        return fail(error, "%s takes %s, and got more", call->name,
                    command->operands ? command->operands : "options only");
    return true;
}

bool call_parse(struct call *call, int argc, char *const *argv)
{
    struct error error;
    if (take_arguments(call, argc, argv, &error) &&
        (call_has(call, "help") || is_complete(call, &error)))
        return true;
    call_wrong(call, "%s", error.text);
    return false;
}

static void print_option(const struct option_spec *spec)
{
    enum {
        HELP_COLUMN = 30
    };
    int width = spec->letter ? printf("  -%c, --%s", spec->letter, spec->name)
                             : printf("      --%s", spec->name);
    if (spec->value)
        width += printf(" %s", spec->value);
    if (width > HELP_COLUMN - 2) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s%s\n", HELP_COLUMN - width, "", spec->help, spec->repeats ? " (repeatable)" : "");
}

void call_print_help(const struct call *call)
{
    const struct command *command = call->command;
    printf("Usage: postern %s", call->name);
    for (size_t i = 0; i < command->option_count; i++)
        if (command->options[i].is_required)
            printf(" --%s %s", command->options[i].name, command->options[i].value);
    printf(" [OPTION]...%s%s\n\n", command->operands ? " " : "",
           command->operands ? command->operands : "");
    printf("postern %s %s.\n\n", call->name, command->summary);
    if (command->details)
        printf("%s\n\n", command->details);
    printf("Options:\n");
    const struct option_spec *spec;
    for (size_t i = 0; (spec = option_at(command, i)); i++)
        print_option(spec);
}

void call_free(struct call *call)
{
    arena_free(&call->arena);
}
