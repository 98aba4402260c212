#include "server/routes/page.h"

#include "base/embed.h"
#include "base/integers.h"

#include <microhttpd.h>
#include <string.h>

EMBED_FILE(client_js, "clients/web/boardeval.js");
EMBED_FILE(index_html, "clients/web/play/index.html");
EMBED_FILE(style_css, "clients/web/play/style.css");
EMBED_FILE(board_js, "clients/web/play/board.js");
EMBED_FILE(dom_js, "clients/web/play/dom.js");
EMBED_FILE(game_js, "clients/web/play/game.js");
EMBED_FILE(go_js, "clients/web/play/go.js");
EMBED_FILE(main_js, "clients/web/play/main.js");
EMBED_FILE(opponent_js, "clients/web/play/opponent.js");
EMBED_FILE(panel_js, "clients/web/play/panel.js");
EMBED_FILE(position_js, "clients/web/play/position.js");
EMBED_FILE(record_js, "clients/web/play/record.js");
EMBED_FILE(replay_js, "clients/web/play/replay.js");
EMBED_FILE(search_js, "clients/web/play/search.js");
EMBED_FILE(sgf_js, "clients/web/play/sgf.js");

#define JAVASCRIPT "text/javascript; charset=utf-8"

typedef struct {
    const char *path, *type;
    const Embedded *contents;
} PageFile;

static const PageFile files[] = {
    {"/", "text/html; charset=utf-8", &index_html},
    {"/boardeval.js", JAVASCRIPT, &client_js},
    {"/play/style.css", "text/css; charset=utf-8", &style_css},
    {"/play/board.js", JAVASCRIPT, &board_js},
    {"/play/dom.js", JAVASCRIPT, &dom_js},
    {"/play/game.js", JAVASCRIPT, &game_js},
    {"/play/go.js", JAVASCRIPT, &go_js},
    {"/play/main.js", JAVASCRIPT, &main_js},
    {"/play/opponent.js", JAVASCRIPT, &opponent_js},
    {"/play/panel.js", JAVASCRIPT, &panel_js},
    {"/play/position.js", JAVASCRIPT, &position_js},
    {"/play/record.js", JAVASCRIPT, &record_js},
    {"/play/replay.js", JAVASCRIPT, &replay_js},
    {"/play/search.js", JAVASCRIPT, &search_js},
    {"/play/sgf.js", JAVASCRIPT, &sgf_js},
};

static Handled send_file(Exchange *exchange, const PageFile *file) {
    exchange->status = MHD_HTTP_OK;
    exchange->content_type = file->type;
    exchange_add_header(exchange, "Cache-Control", "no-cache");
    exchange_add_header(exchange, "Content-Security-Policy", "default-src 'self'; img-src data:");
    buffer_append(&exchange->reply, file->contents->start, embedded_size(file->contents));
    return EXCHANGE_ANSWERED;
}

Handled page_answer(Exchange *exchange) {
    for (int i = 0; i < COUNT_OF(files); i++)
        if (strcmp(exchange->path, files[i].path) == 0)
            return send_file(exchange, &files[i]);

    Error error;
    error_format(&error, ERROR_NO_ROUTE, "there is no file \"%.100s\"; the play page is at /",
                 exchange->path);
    return exchange_fail(exchange, &error);
}
