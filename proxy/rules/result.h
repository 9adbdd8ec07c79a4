/* What a reader of bodies answers. */
#pragma once

enum rule_result {
    RULE_MORE,
    RULE_KNOWN,
    RULE_REFUSED, /* the refusal says why, and quotes nothing from the body */
};
