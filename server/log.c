#include "server/log.h"

#include "base/clock.h"
#include "evaluator/placement.h"
#include "server/json/text_buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { LINE_BYTES = ERROR_MESSAGE_BYTES + 512 }; /* an error, and what is said around it */

static const char *const level_names[] = {"error", "warning", "info", "debug"};
static LogLevel most_detailed = LOG_INFO;
static bool is_json;

void log_configure(const char *level, const char *format) {
    for (LogLevel each = LOG_ERROR; each <= LOG_DEBUG; each++)
        if (strcasecmp(level, level_names[each]) == 0)
            most_detailed = each;
    is_json = strcasecmp(format, "json") == 0;
}

static void write_json(LogLevel level, const char *message) {
    struct timespec now;
    struct tm parts;
    char seconds[32];
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &parts);
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", &parts);

    TextBuffer quoted = {0};
    buffer_string(&quoted, message);
    fprintf(stderr, "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"message\":%s}\n", seconds,
            now.tv_nsec / NS_PER_MS, level_names[level], quoted.failed ? "\"out of memory\"" : quoted.data);
    free(quoted.data);
}

void log_write(LogLevel level, const char *format, ...) {
    if (level > most_detailed)
        return;
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);

    if (is_json)
        write_json(level, line);
    else
        fprintf(stderr, "boardeval: %s%s\n", level == LOG_WARNING ? "warning: " : "", line);
}

void log_notes(const Model *model) {
    PlacementReport placement;
    placement_report(model, &placement);
    if (placement.reason[0])
        log_warning("%s: runs a slower way, because %s", model->name, placement.reason);
    for (int i = 0; i < model->notes.count; i++)
        log_info("%s: %s", model->name, model->notes.lines[i]);
}

void log_loaded(const Model *model) {
    PlacementReport placement;
    placement_report(model, &placement);
    log_info("loaded %s, version %s, on %s in %s", model->name, model->version, placement.backend,
             placement.products);
    log_notes(model);
}

void log_moves(Model *model) {
    if (!placement_take_news(model))
        return;
    PlacementReport placement;
    placement_report(model, &placement);
    if (placement.on_gpu)
        log_info("%s: moved to %s in %s", model->name, placement.backend, placement.precision);
    else
        log_warning("%s: left the GPU, because %s", model->name, placement.reason);
}
