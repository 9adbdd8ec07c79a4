/* An intrusive, circular, doubly linked list. Zero is both an empty list and an unlinked node, so
 * neither needs setting up; a list that has members must not be moved. */
#pragma once

#include "base/compiler.h"

struct list {
    struct list *prev, *next;
};

static inline bool list_is_empty(const struct list *list)
{
    return !list->next || list->next == list;
}

static inline bool list_is_linked(const struct list *node)
{
    return node->next != NULL;
}

static inline void list_append(struct list *list, struct list *node)
{
    if (!list->next)
        list->next = list->prev = list;
    node->prev = list->prev;
    node->next = list;
    list->prev->next = node;
    list->prev = node;
}

/* Does nothing to a node that is in no list. */
static inline void list_remove(struct list *node)
{
    if (!node->next)
        return;
    node->prev->next = node->next;
    node->next->prev = node->prev;
    node->prev = node->next = NULL;
}

static inline struct list *list_first(const struct list *list)
{
    return list_is_empty(list) ? NULL : list->next;
}

static inline struct list *list_last(const struct list *list)
{
    return list_is_empty(list) ? NULL : list->prev;
}

static inline struct list *list_after(const struct list *list, const struct list *node)
{
    return !node || node->next == list ? NULL : node->next;
}

/* Unlinks and returns the first node, or NULL. */
struct list *list_take_first(struct list *list);

/* The body may remove `node`, but no other. */
#define LIST_EACH(node, head)                                                                      \
    for (struct list * (node) = list_first(head), *node##_next = list_after(head, node); (node);   \
         (node) = node##_next, node##_next = list_after(head, node))
