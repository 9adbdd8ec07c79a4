/* AWS calls that answer with new credentials. The sandbox would hold those for real. */
#include "base/encoding.h"
#include "policy/match.h"
#include "proxy/secrets/aws.h"

/* A call is refused where its action, or for a REST service its path or a query parameter's name,
 * matches. Patterns are in lower case. */
static const struct minting {
    const char *service, *pattern;
} mintings[] = {
    {"iam", "createaccesskey"},
    {"iam", "*servicespecificcredential"},
    {"iam", "createloginprofile"},
    {"iam", "updateloginprofile"},
    {"iam", "createvirtualmfadevice"},
    {"ecr", "getauthorizationtoken"},
    {"ecr-public", "getauthorizationtoken"},
    {"codeartifact", "/v1/authorization-token*"},
    {"cognito-identity", "getcredentialsforidentity"},
    {"cognito-identity", "getopenidtoken*"},
    {"cognito-idp", "admininitiateauth"},
    {"cognito-idp", "adminrespondtoauthchallenge"},
    {"eks-auth", "*"},
    {"sso-oauth", "*"},
    {"redshift", "getclustercredentials*"},
    {"redshift-serverless", "getcredentials"},
    {"lakeformation", "/gettemporary*"},
    {"lakeformation", "/assumedecoratedrole*"},
    {"lightsail", "createbucketaccesskey"},
    {"lightsail", "getinstanceaccessdetails"},
    {"lightsail", "createcontainerserviceregistrylogin"},
    {"elasticmapreduce", "getclustersessioncredentials"},
    {"gamelift", "requestuploadcredentials"},
    {"gamelift", "get*access"},
    {"gamelift", "createbuild"},
    {"iot", "/keys-and-certificate*"},
    {"ssm", "createactivation"},
    {"ssm", "getaccesstoken"},
    {"s3", "/v20180820/accessgrantsinstance/dataaccess*"},
    {"s3express", "session"},
};

/* What one call names, in lower case. */
struct screening {
    struct pass *pass;
    struct slice service;
    bool is_sts, mints, asks_identity;
};

bool aws_action_may_be_in_body(struct slice service)
{
    return slice_is(service, "sts") || slice_is(service, "iam") || slice_is(service, "redshift");
}

static struct slice plainly(struct pass *pass, struct slice text)
{
    struct buf *decoded = &pass->keyring->decoded;
    buf_clear(decoded);
    form_decode(decoded, slice_head(text, KIB));
    char *bytes = buf_data(decoded);
    size_t kept = 0;
    for (size_t i = 0; i < buf_len(decoded); i++)
        if (bytes[i] != '/' || kept == 0 || bytes[kept - 1] != '/')
            bytes[kept++] = ascii_lower(bytes[i]);
    return slice_trim(slice_head(buf_slice(decoded), kept));
}

static void see_name(struct screening *screening, struct slice name)
{
    for (size_t i = 0; i < COUNT(mintings); i++)
        if (slice_is(screening->service, mintings[i].service) &&
            name_matches(mintings[i].pattern, name))
            screening->mints = true;
}

static void see_action(struct screening *screening, struct slice text)
{
    struct slice action = plainly(screening->pass, text);
    size_t dot = slice_find_last_byte(action, '.');
    action = dot == NOT_FOUND ? action : slice_from(action, dot + 1);
    see_name(screening, action);
    /* Nearly all that STS does is to mint. */
    if (screening->is_sts && slice_is(action, "getcalleridentity"))
        screening->asks_identity = true;
    else if (screening->is_sts)
        screening->mints = true;
}

static void see_pairs(struct screening *screening, struct slice pairs)
{
    for (struct slice pair, name, value; slice_next(&pairs, '&', &pair);) {
        slice_cut(pair, '=', &name, &value);
        name = plainly(screening->pass, name);
        see_name(screening, name);
        if (slice_is(name, "action") || slice_is(name, "operation"))
            see_action(screening, value);
    }
}

static void see_path(struct screening *screening, struct slice sent)
{
    struct slice path = plainly(screening->pass, sent), operation = SLICE("/operation/");
    size_t at = slice_find(path, operation);
    see_name(screening, path);
    if (at != NOT_FOUND)
        see_action(screening,
                   arena_copy(screening->pass->arena, slice_from(path, at + operation.len)));
}

bool aws_screen_action(struct pass *pass, struct slice service)
{
    const struct fields *fields = &pass->request->fields;
    struct screening screening = {pass, service, .is_sts = slice_is(service, "sts")};
    see_path(&screening, head_path(pass->request));
    see_pairs(&screening, head_query(pass->request));
    for (size_t i = 0; i < fields->count; i++)
        if (slice_is_nocase(fields->items[i].name, "x-amz-target"))
            see_action(&screening, fields->items[i].value);
    if (aws_action_may_be_in_body(service)) {
        if (fields_find(fields, "content-encoding"))
            return refuse(pass->refusal, REASON_BAD_REQUEST,
                          "the action of a compressed AWS call cannot be read; send it plain");
        see_pairs(&screening, pass->sent_body);
    }
    if (!screening.mints && (!screening.is_sts || screening.asks_identity))
        return true;
    return refuse(pass->refusal, REASON_REQUEST_NOT_ALLOWED,
                  "this %.*s call would hand the sandbox new credentials, so it is never signed; "
                  "obtain them outside, and give them to postern as a secret",
                  SLICE_ARGS(service));
}
