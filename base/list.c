#include "base/list.h"

struct list *list_take_first(struct list *list)
{
    struct list *node = list_first(list);
    if (node)
        list_remove(node);
    return node;
}
