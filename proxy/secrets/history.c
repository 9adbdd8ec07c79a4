#include "proxy/secrets/history.h"

#include <stdlib.h>

#include "base/list.h"
#include "base/memory.h"
#include "policy/match.h"

#define VALUES_FOR_A_NAME 16
#define MOST_VALUES 256
#define MOST_HOSTS 1024

/* A value and its secret's name, or a host pattern and its port. */
struct memo {
    struct list node;
    char *name;
    struct secret *value;
    uint16_t port;
};

/* Oldest first. */
struct memos {
    struct list list;
    size_t count;
};

struct history {
    struct memos values, hosts;
};

static struct memo *memo_of(struct list *node)
{
    return CONTAINER_OF(node, struct memo, node);
}

static void forget(struct memos *memos, struct list *node)
{
    struct memo *memo = memo_of(node);
    list_remove(node);
    memos->count--;
    secret_free(&memo->value);
    free(memo->name);
    free(memo);
}

static void shorten(struct memos *memos, size_t most)
{
    LIST_EACH (node, &memos->list)
        if (memos->count > most)
            forget(memos, node);
}

static struct memo *remember(struct memos *memos, const char *name, size_t most)
{
    shorten(memos, most - 1);
    struct memo *memo = memory_new(1, sizeof *memo);
    memo->name = memory_copy_text(name);
    list_append(&memos->list, &memo->node);
    memos->count++;
    return memo;
}

struct history *history_new(void)
{
    return memory_new(1, sizeof(struct history));
}

void history_free(struct history *history)
{
    shorten(&history->values, 0);
    shorten(&history->hosts, 0);
    free(history);
}

void history_add_value(struct history *history, const char *name, struct secret **value)
{
    if (!*value)
        return;
    struct list *oldest = NULL;
    size_t count = 0;
    LIST_EACH (node, &history->values.list) {
        if (secret_matches(memo_of(node)->value, secret_reveal(*value)))
            forget(&history->values, node);
        else if (strcmp(memo_of(node)->name, name) == 0 && count++ == 0)
            oldest = node;
    }
    if (oldest && count >= VALUES_FOR_A_NAME)
        forget(&history->values, oldest);
    remember(&history->values, name, MOST_VALUES)->value = *value;
    *value = NULL;
}

void history_add_forms(const struct history *history, struct arena *arena, struct forms *forms)
{
    LIST_EACH (node, &history->values.list)
        forms_add(arena, forms, secret_reveal(memo_of(node)->value));
}

static void add_host(struct history *history, const char *pattern, uint16_t port)
{
    LIST_EACH (node, &history->hosts.list)
        if (memo_of(node)->port == port && strcmp(memo_of(node)->name, pattern) == 0)
            forget(&history->hosts, node);
    remember(&history->hosts, pattern, MOST_HOSTS)->port = port;
}

void history_add_hosts(struct history *history, const struct policy *policy)
{
    for (size_t i = 0; i < policy->secrets.count; i++) {
        const struct binding *binding = &policy->secrets.items[i];
        for (size_t j = 0; j < binding->hosts.count; j++)
            add_host(history, binding->hosts.items[j].host, binding->hosts.items[j].port);
    }
    for (size_t i = 0; i < policy->inference.providers.count; i++) {
        const struct provider *provider = &policy->inference.providers.items[i];
        if (provider->secret)
            add_host(history, provider->host, provider->port);
    }
}

bool history_has_host(const struct history *history, struct slice host, uint16_t port)
{
    LIST_EACH (node, &history->hosts.list)
        if (memo_of(node)->port == port && host_matches(memo_of(node)->name, host))
            return true;
    return false;
}
