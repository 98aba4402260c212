#define ZLIB_CONST
#include "server/http/content_encoding.h"

#include "base/integers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <zlib.h>

enum { GZIP_OR_ZLIB = 32, PIECE_BYTES = 16 << 10 };

#define GZIP_MAGIC "\x1f\x8b"

/* NULL for a body that is sent as it is. */
static const char *encoding_of(const Exchange *exchange) {
    const char *encoding = exchange_header(exchange, "Content-Encoding");
    return encoding && strcasecmp(encoding, "identity") != 0 ? encoding : NULL;
}

bool content_encoding_check(const Exchange *exchange, Error *error) {
    static const char *const known[] = {"gzip", "x-gzip", "deflate"};
    const char *encoding = encoding_of(exchange);
    if (!encoding)
        return true;
    for (int i = 0; i < COUNT_OF(known); i++)
        if (strcasecmp(encoding, known[i]) == 0)
            return true;
    return error_set(error, ERROR_BAD_VALUE,
                     "the body is compressed with %.40s; use gzip or deflate, or send it as it is", encoding);
}

static bool keep_piece(Exchange *exchange, const char *piece, size_t bytes, int64_t max_bytes,
                       TextBuffer *plain, Error *error) {
    if ((int64_t)(plain->length + bytes) > max_bytes)
        return error_set(error, ERROR_TOO_LARGE,
                         "the body is larger than %" PRId64
                         " bytes once it is decompressed; pack the tensors, or split the request",
                         max_bytes);
    if (!exchange_hold(exchange, (int64_t)bytes, error))
        return false;
    buffer_append(plain, piece, bytes);
    if (plain->failed)
        return error_no_memory(error);
    return true;
}

static bool inflate_all(Exchange *exchange, z_stream *stream, int64_t max_bytes, TextBuffer *plain,
                        Error *error) {
    int status = Z_OK;
    while (status == Z_OK) {
        char piece[PIECE_BYTES];
        stream->next_out = (Bytef *)piece;
        stream->avail_out = sizeof piece;
        status = inflate(stream, Z_NO_FLUSH);
        if (!keep_piece(exchange, piece, sizeof piece - stream->avail_out, max_bytes, plain, error))
            return false;
        /* gzip may have several members, one after another. */
        if (status == Z_STREAM_END && stream->avail_in > 0)
            status = inflateReset(stream);
    }

    if (status == Z_MEM_ERROR)
        return error_no_memory(error);
    if (status != Z_STREAM_END)
        return error_set(error, ERROR_BAD_VALUE,
                         "the body is not soundly compressed with %s (%s); compress all of it, or drop "
                         "Content-Encoding",
                         encoding_of(exchange), stream->msg ? stream->msg : "it ends too soon");
    return true;
}

static bool check_plain(const TextBuffer *body, Error *error) {
    if (strncmp(body->data, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0)
        return error_set(error, ERROR_BAD_JSON,
                         "the body is compressed with gzip; say so with \"Content-Encoding: gzip\"");
    return true;
}

bool content_encoding_decode(Exchange *exchange, int64_t max_bytes, Error *error) {
    TextBuffer *body = &exchange->body;
    if (exchange->is_decoded || body->length == 0)
        return true;
    if (!encoding_of(exchange))
        return check_plain(body, error);

    z_stream stream = {.next_in = (const Bytef *)body->data, .avail_in = (uInt)body->length};
    if (inflateInit2(&stream, MAX_WBITS + GZIP_OR_ZLIB) != Z_OK)
        return error_no_memory(error);
    TextBuffer plain = {0};
    bool ok = inflate_all(exchange, &stream, max_bytes, &plain, error);
    inflateEnd(&stream);
    if (!ok) {
        free(plain.data);
        return false;
    }

    exchange_hold(exchange, -(int64_t)body->length, error);
    free(body->data);
    *body = plain;
    exchange->is_decoded = true;
    return true;
}
