/* Messages for the operator, on standard error. */
#pragma once

#include "model/model.h"

typedef enum { LOG_ERROR, LOG_WARNING, LOG_INFO, LOG_DEBUG } LogLevel;

/* Takes the flags' words. Call it before any other thread exists. */
void log_configure(const char *level, const char *format);

/* Writes exactly one line, whatever the arguments hold. Any thread may call it. */
void log_write(LogLevel level, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define log_error(...) log_write(LOG_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_DEBUG, __VA_ARGS__)

/* What the loader assumed about the model, and any step down that it took. */
void log_notes(const Model *model);

/* What it runs on, and then its notes. */
void log_loaded(const Model *model);

/* Says so, once, if the model has moved to or from the GPU. */
void log_moves(Model *model);
