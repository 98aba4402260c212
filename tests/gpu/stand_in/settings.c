/* The test's settings, its log, and the failures that it asks for. */
#include "base/clock.h"
#include "tests/gpu/stand_in/simt.h"
#include "tests/gpu/stand_in/state.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SETTINGS = 32 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct { char key[32], value[64]; } settings[MAX_SETTINGS];
static int setting_count;
static long calls_of_failing;
static int log_file = -1;
static int sticky_failure;
static int64_t ticks = 1;

void stand_in_violation(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "stand-in violation: ");
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\n");
    va_end(arguments);
    abort();
}

static void read_settings_if_changed(void) {
    static struct stat known;
    const char *path = getenv("STAND_IN_SETTINGS");
    struct stat status;
    if (!path || stat(path, &status) != 0)
        return;
    if (status.st_ino == known.st_ino && status.st_mtim.tv_nsec == known.st_mtim.tv_nsec)
        return;
    known = status;
    FILE *file = fopen(path, "re");
    REQUIRE(file, "%s cannot be read", path);
    for (setting_count = 0; setting_count < MAX_SETTINGS; setting_count++)
        if (fscanf(file, "%31s %63s", settings[setting_count].key, settings[setting_count].value) != 2)
            break;
    fclose(file);
    calls_of_failing = 0;
    if (log_file < 0) {
        char log_path[4096];
        snprintf(log_path, sizeof log_path, "%s.log", path);
        log_file = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    }
}

const char *stand_in_text(const char *key) {
    for (int i = 0; i < setting_count; i++)
        if (strcmp(settings[i].key, key) == 0)
            return settings[i].value;
    return NULL;
}

long stand_in_setting(const char *key, long otherwise) {
    const char *text = stand_in_text(key);
    return text ? strtol(text, NULL, 10) : otherwise;
}

void stand_in_log(const char *what, const char *name) {
    if (log_file >= 0)
        dprintf(log_file, "%s %s\n", what, name);
}

bool stand_in_names(const char *key, const char *name) {
    const char *start = stand_in_text(key);
    return start && strncmp(name, start, strlen(start)) == 0;
}

void stand_in_note_run(const char *name) {
    stand_in_log("ran", name);
    if (stand_in_names("cheap", name))
        ticks += 1;
    else if (stand_in_names("costly", name))
        ticks += 100;
    else
        ticks += 10;
}

int64_t stand_in_clock_ns(void) {
    return stand_in_setting("ticks", 0) ? ticks * NS_PER_MS : clock_now_ns();
}

/* The numbers are those of errors that older headers lack. */
static bool is_sticky(int failure) {
    return failure == CUDA_ERROR_LAUNCH_FAILED || failure == CUDA_ERROR_ILLEGAL_ADDRESS || failure == 226 ||
           failure == 721 || failure == 810;
}

void simt_trap(void) {
    sticky_failure = CUDA_ERROR_LAUNCH_FAILED;
}

static int injected_failure(const char *call) {
    const char *failing = stand_in_text("fail");
    if (!failing || strcmp(failing, call) != 0)
        return 0;
    calls_of_failing++;
    if (calls_of_failing < stand_in_setting("fail_from", 1) ||
        calls_of_failing > stand_in_setting("fail_until", INT32_MAX))
        return 0;
    stand_in_log("failed", call);
    int failure = (int)stand_in_setting("fail_with", CUDA_ERROR_LAUNCH_FAILED);
    if (is_sticky(failure))
        sticky_failure = failure;
    return failure;
}

int stand_in_enter(const char *call, Needs needs) {
    static _Thread_local bool was_denied_context;
    pthread_mutex_lock(&lock);
    read_settings_if_changed();
    stand_in_log("call", call);
    int failure = injected_failure(call);
    if (strcmp(call, "cuCtxSetCurrent") == 0)
        was_denied_context = failure != 0;
    if (!failure && needs == NEEDS_CONTEXT)
        failure = sticky_failure;
    REQUIRE(needs == NEEDS_NOTHING || device_is_initialised(), "%s before cuInit", call);
    if (!failure && needs == NEEDS_CONTEXT && !device_context_is_current()) {
        REQUIRE(was_denied_context, "%s with no current context", call);
        failure = CUDA_ERROR_INVALID_CONTEXT;
    }
    if (failure && failure == sticky_failure)
        streams_drop_all();
    return failure;
}

void stand_in_block_forever(void) {
    stand_in_log("blocked", "forever");
    pthread_mutex_unlock(&lock);
    for (;;)
        pause();
}

void stand_in_leave(const int *failure) {
    (void)failure;
    pthread_mutex_unlock(&lock);
}
