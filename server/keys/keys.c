#include "server/keys/keys.h"

#include "base/text.h"
#include "server/log.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { MAX_KEY_FILE_BYTES = 16384 };

#define BLANKS " \t"
#define LINE_ENDS "\r\n"

typedef enum { HASH_STARTS_COMMENT, HASH_STARTS_KEY } HashSign;

KeyHash key_hash(const char *key, size_t length) {
    KeyHash hash;
    crypto_generichash(hash.bytes, sizeof hash.bytes, (const unsigned char *)key, length, NULL, 0);
    return hash;
}

const Rates *keys_find(const Keys *keys, const KeyHash *hash) {
    /* It never stops early, so that its time tells nothing. */
    const Rates *found = NULL;
    for (int i = 0; i < keys->count; i++)
        if (sodium_memcmp(keys->hashes[i].bytes, hash->bytes, sizeof hash->bytes) == 0)
            found = &keys->rates[i];
    return found;
}

/* Where the value starts if the text begins with that rate's "NAME=", or NULL. */
static const char *value_of_rate(const char *text, WorkKind kind) {
    size_t length = strlen(rate_name(kind));
    if (strncasecmp(text, rate_name(kind), length) != 0 || text[length] != '=')
        return NULL;
    return text + length + 1;
}

/* Steps `*text` past the rates that follow a key. */
static bool parse_rates(const char **text, Rates *rates, Error *error) {
    for (;;) {
        WorkKind kind = value_of_rate(*text, WORK_POSITIONS) ? WORK_POSITIONS : WORK_VISITS;
        const char *value = value_of_rate(*text, kind);
        if (!value)
            return true;
        size_t length = strcspn(value, BLANKS LINE_ENDS);
        if (!rate_read(value, length, &rates->per_minute[kind], error)) {
            error_prefix(error, "has a bad %s; expected ", rate_name(kind));
            return false;
        }
        *text = value + length + strspn(value + length, BLANKS);
    }
}

static bool parse_line(const char *line, HashSign hash_sign, Keys *keys, Error *error) {
    bool has_comments = hash_sign == HASH_STARTS_COMMENT;
    const char *key = line + strspn(line, BLANKS);
    if (has_comments && *key == '#')
        return true;

    size_t length = 0;
    while (key[length] > ' ' && key[length] <= '~')
        length++;
    const char *rest = key + length + strspn(key + length, BLANKS);
    /* Taken for a key, a limit that slipped to a line of its own would be a password that anyone could guess.
     */
    if (value_of_rate(key, WORK_POSITIONS) || value_of_rate(key, WORK_VISITS))
        return error_set(error, ERROR_BAD_VALUE,
                         "has a line that starts with a limit; write it after its key");
    Rates rates = {{RATE_NOT_GIVEN, RATE_NOT_GIVEN}};
    if (has_comments && !parse_rates(&rest, &rates, error))
        return false;
    bool is_line_over = strcspn(rest, LINE_ENDS) == 0 || (has_comments && *rest == '#');
    if (!is_line_over)
        return error_set(error, ERROR_BAD_VALUE,
                         "has a key with a space or a character outside ASCII; write one key on each line, "
                         "such as the output of `openssl rand -hex 32`, and after it at most "
                         "positions-per-minute=N and visits-per-minute=N");
    if (length == 0)
        return true;

    if (keys->count == MAX_KEYS)
        return error_set(error, ERROR_BAD_VALUE, "has more than %d keys", MAX_KEYS);
    keys->hashes[keys->count] = key_hash(key, length);
    keys->rates[keys->count] = rates;
    keys->count++;
    return true;
}

static bool parse_lines(const char *text, HashSign hash_sign, Keys *keys, Error *error) {
    keys->count = 0;
    while (*text) {
        if (!parse_line(text, hash_sign, keys, error))
            return false;
        text += strcspn(text, LINE_ENDS);
        text += strspn(text, LINE_ENDS);
    }
    return true;
}

static bool parse_keys(const char *flag, const char *text, size_t length, Keys *keys, Error *error) {
    if (length > MAX_KEY_FILE_BYTES || text_is_utf16(text, length) || strlen(text) != length)
        return error_set(error, ERROR_BAD_VALUE, "is no short UTF-8 text; write one key on each line");
    text += text_bom_length(text, length);
    if (!parse_lines(text, HASH_STARTS_COMMENT, keys, error))
        return false;
    if (keys->count > 0)
        return true;

    /* A generated password may start with the sign, and a file that holds nothing else must still open. */
    if (!parse_lines(text, HASH_STARTS_KEY, keys, error) || keys->count == 0)
        return error_set(error, ERROR_BAD_VALUE,
                         "is empty, or all comments; write a key in it, or drop the flag");
    log_warning("the file of %s has only words that start with #, so they count as keys; add a key that "
                "starts otherwise, and they are comments",
                flag);
    return true;
}

static bool cannot_read(Error *error) {
    return error_set(error, ERROR_BAD_VALUE, "cannot be read: %s; give the path of a file that holds the key",
                     strerror(errno));
}

static bool read_open_file(const char *flag, FILE *file, Keys *keys, Error *error) {
    char text[MAX_KEY_FILE_BYTES + 2]; /* room for one byte too many, and a NUL */
    size_t length = fread(text, 1, sizeof text - 1, file);
    text[length] = '\0';
    bool ok = false;
    if (ferror(file))
        ok = cannot_read(error);
    else
        ok = parse_keys(flag, text, length, keys, error);
    sodium_memzero(text, sizeof text);
    return ok;
}

/* The path is not quoted, since people put the key itself there by mistake. */
bool keys_read(const char *flag, const char *path, Keys *keys, Error *error) {
    FILE *file = fopen(path, "re");
    bool ok = false;
    if (file) {
        ok = read_open_file(flag, file, keys, error);
        fclose(file);
    } else {
        ok = cannot_read(error);
    }
    if (!ok)
        error_prefix(error, "the file of %s ", flag);
    return ok;
}
