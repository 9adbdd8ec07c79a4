#include "proxy/rules/graphql_document.h"

#include "base/text.h"

#define BLOCK_QUOTE "\"\"\""

enum token_type {
    TOKEN_END,
    TOKEN_INVALID,
    TOKEN_WORD, /* a name, or part of a number */
    TOKEN_STRING,
    TOKEN_MARK,
};

struct reader {
    struct slice rest;
    enum token_type type;
    struct slice token;
    struct buf closers; /* of the brackets that are open */
    size_t nesting_limit;
};

static bool is_word_byte(char byte)
{
    char lower = ascii_lower(byte);
    return (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '_';
}

static bool is_line_end(char byte)
{
    return byte == '\n' || byte == '\r';
}

static bool is_control(char byte)
{
    return (uint8_t)byte < ' ' && byte != '\t' && !is_line_end(byte);
}

/* Some lexers end a comment at Unicode's other line ends as well. */
static bool skip_comment(struct slice *rest)
{
    for (; rest->len && !is_line_end(rest->ptr[0]); *rest = slice_from(*rest, 1))
        if (is_control(rest->ptr[0]) ||
            ((uint8_t)rest->ptr[0] >= 0x80 &&
             (slice_starts(*rest, "\xe2\x80\xa8") || slice_starts(*rest, "\xe2\x80\xa9") ||
              slice_starts(*rest, "\xc2\x85"))))
            return false;
    return true;
}

static bool skip_ignored(struct slice *rest)
{
    while (rest->len) {
        char byte = rest->ptr[0];
        if (byte == ' ' || byte == '\t' || byte == ',' || is_line_end(byte))
            *rest = slice_from(*rest, 1);
        else if (byte != '#')
            break;
        else if (!skip_comment(rest))
            return false;
    }
    return true;
}

/* Lexers disagree on where one ends if a backslash or a fourth quote touches its quotes. */
static size_t block_string_length(struct slice text)
{
    struct slice quote = SLICE(BLOCK_QUOTE), inside = slice_from(text, quote.len);
    size_t end = slice_find(inside, quote);
    if (end == NOT_FOUND || slice_ends(slice_head(inside, end), "\\") ||
        slice_starts(slice_from(inside, end + quote.len), "\""))
        return 0;
    for (size_t i = 0; i < end; i++)
        if (is_control(inside.ptr[i]))
            return 0;
    return end + 2 * quote.len;
}

static size_t string_length(struct slice text)
{
    if (slice_starts(text, BLOCK_QUOTE))
        return block_string_length(text);
    bool is_escaped = false;
    for (size_t i = 1; i < text.len && !is_line_end(text.ptr[i]) && !is_control(text.ptr[i]); i++) {
        if (text.ptr[i] == '"' && !is_escaped)
            return i + 1;
        is_escaped = text.ptr[i] == '\\' && !is_escaped;
    }
    return 0;
}

static void next(struct reader *reader)
{
    size_t length = 0;
    bool is_well = skip_ignored(&reader->rest);
    struct slice rest = reader->rest;
    reader->type = TOKEN_MARK;
    if (!is_well || rest.len == 0) {
        length = 0;
    } else if (rest.ptr[0] == '"') {
        reader->type = TOKEN_STRING;
        length = string_length(rest);
    } else if (is_word_byte(rest.ptr[0])) {
        reader->type = TOKEN_WORD;
        while (length < rest.len && is_word_byte(rest.ptr[length]))
            length++;
    } else if (rest.ptr[0] && strchr("{}()[]!$&:=@|.+-", rest.ptr[0])) {
        length = 1;
    }
    if (length == 0)
        reader->type = is_well && rest.len == 0 ? TOKEN_END : TOKEN_INVALID;
    reader->token = slice_head(rest, length);
    reader->rest = slice_from(rest, length);
}

static char mark(const struct reader *reader)
{
    if (reader->type != TOKEN_MARK)
        return '\0';
    return reader->token.ptr[0];
}

static bool take_word(struct reader *reader, const char *word)
{
    if (reader->type != TOKEN_WORD || (word && !slice_is(reader->token, word)))
        return false;
    next(reader);
    return true;
}

static bool follow_bracket(struct reader *reader, char bracket)
{
    struct buf *closers = &reader->closers;
    if (bracket == '{' || bracket == '(' || bracket == '[') {
        buf_add_byte(closers, (char)(bracket == '{' ? '}' : bracket == '(' ? ')' : ']'));
        return buf_len(closers) <= reader->nesting_limit;
    }
    if (bracket != '}' && bracket != ')' && bracket != ']')
        return true;
    bool is_expected = slice_ends(buf_slice(closers), (char[]){bracket, '\0'});
    buf_truncate(closers, buf_len(closers) - is_expected);
    return is_expected;
}

/* From an opening bracket to just past its partner. A string can only be a value, in parentheses:
 * that is also what tells a document from JSON sent under the wrong type. */
static bool skip_group(struct reader *reader)
{
    size_t parentheses = 0;
    do {
        if (reader->type == TOKEN_END || reader->type == TOKEN_INVALID ||
            (reader->type == TOKEN_STRING && parentheses == 0) ||
            !follow_bracket(reader, mark(reader)))
            return false;
        parentheses += mark(reader) == '(';
        parentheses -= mark(reader) == ')';
        next(reader);
    } while (buf_len(&reader->closers));
    return true;
}

static bool skip_arguments(struct reader *reader)
{
    return mark(reader) != '(' || skip_group(reader);
}

static bool skip_directives(struct reader *reader)
{
    while (mark(reader) == '@') {
        next(reader);
        if (!take_word(reader, NULL) || !skip_arguments(reader))
            return false;
    }
    return true;
}

static bool read_signature(struct reader *reader, unsigned *kinds)
{
    if (take_word(reader, "fragment"))
        return take_word(reader, NULL) && skip_arguments(reader) && take_word(reader, "on") &&
               take_word(reader, NULL);
    if (take_word(reader, "mutation"))
        *kinds |= GRAPHQL_MUTATION;
    else if (take_word(reader, "subscription"))
        *kinds |= GRAPHQL_SUBSCRIPTION;
    else if (mark(reader) == '{' || take_word(reader, "query"))
        *kinds |= GRAPHQL_QUERY;
    else
        return false;
    take_word(reader, NULL); /* its name is optional */
    return skip_arguments(reader);
}

/* A lax decoder may take a quote into a broken character. */
bool graphql_document_read(struct slice text, size_t nesting_limit, unsigned *kinds)
{
    struct reader reader = {.rest = text, .nesting_limit = nesting_limit};
    unsigned found = 0;
    bool is_well = utf8_is_valid(text);
    slice_skip(&reader.rest, "\xef\xbb\xbf");
    for (next(&reader); is_well && reader.type != TOKEN_END;)
        is_well = read_signature(&reader, &found) && skip_directives(&reader) &&
                  mark(&reader) == '{' && skip_group(&reader);
    buf_free(&reader.closers);
    *kinds |= found;
    return is_well && found;
}
