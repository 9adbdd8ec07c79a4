/* Reading bodies: counted, chunked, or lasting until the connection closes. */
#include "base/encoding.h"
#include "proxy/http/h1_lines.h"
#include "proxy/http/syntax.h"

enum {
    SIZE_DIGITS_LIMIT = 16,
};

static enum h1_result take_data(struct h1_reader *reader, struct slice *input, size_t room,
                                struct h1_piece *piece)
{
    bool is_counted = reader->body != H1_BODY_UNTIL_CLOSE;
    piece->data = slice_head(*input, is_counted ? size_min(room, reader->remaining) : room);
    *input = slice_from(*input, piece->data.len);
    if (is_counted) {
        reader->remaining -= piece->data.len;
        if (reader->remaining == 0)
            reader->body = reader->body == H1_BODY_CHUNK ? H1_BODY_CHUNK_END : H1_BODY_ENDED;
    }
    return piece->data.len ? H1_DATA : H1_MORE;
}

/* Extensions are checked and dropped. */
static bool parse_size(struct slice line, uint64_t *size)
{
    size_t digits = 0;
    for (*size = 0; digits < line.len && hex_digit_value(line.ptr[digits]) >= 0; digits++)
        *size = *size << 4 | (uint64_t)hex_digit_value(line.ptr[digits]);
    struct slice rest = slice_from(line, digits);
    return digits > 0 && digits <= SIZE_DIGITS_LIMIT && *size <= INT64_MAX &&
           (rest.len == 0 || (slice_starts(slice_trim(rest), ";") && http_is_phrase(rest)));
}

static enum h1_result read_size(struct h1_reader *reader, struct slice *input,
                                struct refusal *refusal)
{
    struct h1_lines lines;
    enum h1_result found = h1_find_lines(reader, H1_SIZE_LINE, input, &lines, refusal);
    if (found != H1_DONE)
        return found;
    if (!parse_size(h1_take_line(&lines), &reader->remaining))
        return h1_invalid(refusal, 400, "a chunk's size is not a plain hexadecimal number");
    reader->body = reader->remaining ? H1_BODY_CHUNK : H1_BODY_TRAILERS;
    return H1_DONE;
}

static enum h1_result read_chunk_end(struct h1_reader *reader, struct slice *input,
                                     struct refusal *refusal)
{
    if (slice_skip(input, "\r\n")) {
        reader->body = H1_BODY_CHUNK_SIZE;
        return H1_DONE;
    }
    if (input->len == 0 || slice_is(*input, "\r"))
        return H1_MORE;
    return h1_invalid(refusal, 400, "a chunk does not end where its size says");
}

static enum h1_result read_trailers(struct h1_reader *reader, struct slice *input,
                                    struct arena *arena, struct fields *trailers,
                                    struct refusal *refusal)
{
    struct h1_lines lines;
    enum h1_result found = h1_find_lines(reader, H1_TRAILERS, input, &lines, refusal);
    if (found != H1_DONE)
        return found;
    for (struct field field; lines.count;) {
        if (!h1_take_field(&lines, &field, refusal))
            return H1_INVALID;
        if (http_may_trail(field.name))
            fields_add(arena, trailers, field.name, field.value);
    }
    reader->body = H1_BODY_ENDED;
    return H1_DONE;
}

enum h1_result h1_read_body(struct h1_reader *reader, struct slice *input, size_t room,
                            struct arena *arena, struct h1_piece *piece, struct refusal *refusal)
{
    *piece = (struct h1_piece){0};
    enum h1_result step = H1_DONE;
    while (step == H1_DONE && reader->body != H1_BODY_ENDED) {
        if (reader->body == H1_BODY_CHUNK_SIZE)
            step = read_size(reader, input, refusal);
        else if (reader->body == H1_BODY_CHUNK_END)
            step = read_chunk_end(reader, input, refusal);
        else if (reader->body == H1_BODY_TRAILERS)
            step = read_trailers(reader, input, arena, &piece->trailers, refusal);
        else
            step = take_data(reader, input, room, piece);
    }
    return step;
}
