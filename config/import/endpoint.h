/* One endpoint of an OpenShell policy, as rules. */
#pragma once

#include "config/import/importer.h"

/* `programs` is a list, or NULL for any program. */
void import_endpoint(struct importer *importer, const struct node *endpoint,
                     const struct node *programs);
