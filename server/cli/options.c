#include "server/cli/options.h"

#include "base/integers.h"
#include "base/text.h"
#include "model/backends/cuda/gpu/report.h"
#include "search/search.h"
#include "server/log.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define VARIABLE_PREFIX "BOARDEVAL_"

enum { NAME_BYTES = 64, MAX_GAME_MOVES = 4096 /* as many as a request may have */ };

typedef struct Flag Flag;

/* On failure the message says what was expected. */
typedef bool (*FlagReader)(const Flag *flag, const char *text, void *field, Error *error);

struct Flag {
    const char *name;
    const char *argument; /* its name in the help, or its choices; NULL for a switch */
    const char *fallback; /* or NULL */
    FlagReader read;
    size_t offset;
    unsigned commands;
    int64_t low, high;
    const char *help;
};

static bool read_text(const Flag *flag, const char *text, void *field, Error *error) {
    if (!text[0])
        return error_set(error, ERROR_BAD_VALUE, "%s", flag->argument);
    *(const char **)field = text;
    return true;
}

static bool read_another_text(const Flag *flag, const char *text, void *field, Error *error) {
    Texts *texts = field;
    if (texts->count == MAX_REPEATS)
        return error_set(error, ERROR_BAD_VALUE, "at most %d of them", MAX_REPEATS);
    if (!read_text(flag, text, &texts->values[texts->count], error))
        return false;
    texts->count++;
    return true;
}

static bool read_choice(const Flag *flag, const char *text, void *field, Error *error) {
    *(const char **)field = text;
    const char *choice = flag->argument;
    while (*choice) {
        size_t length = strcspn(choice, "|");
        if (strlen(text) == length && strncasecmp(text, choice, length) == 0)
            return true;
        choice += length;
        choice += strspn(choice, "|");
    }
    return error_set(error, ERROR_BAD_VALUE, "one of %s", flag->argument);
}

/* Returns what follows the number, or NULL. */
static const char *scan_count(const Flag *flag, const char *text, int64_t *count) {
    char *end = NULL;
    errno = 0;
    *count = strtoll(text, &end, 10);
    if (end == text || errno != 0 || *count < flag->low || *count > flag->high)
        return NULL;
    return end + strspn(end, " \r");
}

static bool read_count(const Flag *flag, const char *text, void *field, Error *error) {
    if (strcasecmp(text, "auto") == 0 && strcmp(flag->fallback, "auto") == 0) {
        *(int64_t *)field = 0;
        return true;
    }
    const char *end = scan_count(flag, text, field);
    if (!end || *end)
        return error_set(error, ERROR_BAD_VALUE, "a whole number from %" PRId64 " to %" PRId64, flag->low,
                         flag->high);
    return true;
}

static bool read_count_or_not_given(const Flag *flag, const char *text, void *field, Error *error) {
    if (strcasecmp(text, "auto") != 0)
        return read_count(flag, text, field, error);
    *(int64_t *)field = NOT_GIVEN;
    return true;
}

static bool read_counts(const Flag *flag, const char *text, void *field, Error *error) {
    Counts *counts = field;
    counts->count = 0;
    while (counts->count < MAX_BENCH_BATCHES) {
        const char *end = scan_count(flag, text, &counts->values[counts->count]);
        counts->count++;
        if (end && !*end)
            return true;
        if (!end || *end != ',')
            break;
        text = end + 1;
    }
    return error_set(error, ERROR_BAD_VALUE,
                     "sizes from %" PRId64 " to %" PRId64 " with commas between, such as 1,8,64", flag->low,
                     flag->high);
}

static bool read_seconds(const Flag *flag, const char *text, void *field, Error *error) {
    char *end = NULL;
    double seconds = strtod(text, &end);
    bool is_in_range = seconds > 0 && seconds <= (double)flag->high;
    if (*end || !is_in_range)
        return error_set(error, ERROR_BAD_VALUE, "a number above 0, up to %" PRId64, flag->high);
    *(double *)field = seconds;
    return true;
}

/* Returns what follows the number, or NULL. */
static const char *scan_number(const Flag *flag, const char *text, double *number) {
    char *end = NULL;
    *number = strtod(text, &end);
    bool is_in_range = *number >= (double)flag->low && *number <= (double)flag->high;
    if (end == text || !is_in_range)
        return NULL;
    return end + strspn(end, " \r");
}

static bool read_number(const Flag *flag, const char *text, void *field, Error *error) {
    const char *end = scan_number(flag, text, field);
    if (!end || *end)
        return error_set(error, ERROR_BAD_VALUE, "a number from %" PRId64 " to %" PRId64, flag->low,
                         flag->high);
    return true;
}

static bool read_elo_range(const Flag *flag, const char *text, void *field, Error *error) {
    EloRange *range = field;
    const char *comma = scan_number(flag, text, &range->low);
    const char *end = NULL;
    if (comma && *comma == ',')
        end = scan_number(flag, comma + 1, &range->high);
    if (!end || *end || range->low >= range->high)
        return error_set(error, ERROR_BAD_VALUE,
                         "two numbers from %" PRId64 " to %" PRId64 ", the lower first, such as 0,30",
                         flag->low, flag->high);
    return true;
}

static bool read_rate(const Flag *flag, const char *text, void *field, Error *error) {
    (void)flag;
    return rate_read(text, strcspn(text, "\r"), field, error);
}

static bool read_switch(const Flag *flag, const char *text, void *field, Error *error) {
    (void)flag;
    static const struct {
        const char *off, *on;
    } words[] = {{"0", "1"}, {"false", "true"}, {"no", "yes"}, {"off", "on"}};
    for (int i = 0; i < COUNT_OF(words); i++) {
        bool is_on = strcasecmp(text, words[i].on) == 0;
        if (is_on || strcasecmp(text, words[i].off) == 0) {
            *(bool *)field = is_on;
            return true;
        }
    }
    return error_set(error, ERROR_BAD_VALUE, "1 or 0");
}

#define FIELD(name) offsetof(Options, name)

static const Flag flags[] = {
    {"--host", "ADDRESS", "127.0.0.1", read_text, FIELD(host), FOR_SERVE | FOR_PROBE, 0, 0,
     "Where to listen; 0.0.0.0 is every interface"},
    {"--port", "N", "8080", read_count, FIELD(port), FOR_SERVE | FOR_PROBE, 0, 65535,
     "0 picks a free one and prints it"},
    {"--game", "FILE", NULL, read_another_text, FIELD(games), FOR_ALL, 0, 0,
     "A shared library with a game of your own, for manifests to name; repeat it for more"},
    {"--backend", "auto|cuda|cudnn|cpu|blas|reference", "auto", read_choice, FIELD(backend), FOR_ALL, 0, 0,
     "A named backend never falls back"},
    {"--fallback", "cpu|blas", "cpu", read_choice, FIELD(fallback), FOR_ALL, 0, 0,
     "Where auto goes when the GPU fails"},
    {"--expect-gpu", NULL, NULL, read_switch, FIELD(expect_gpu), FOR_SERVE, 0, 0,
     "Report degraded even when no GPU is visible"},
    {"--precision", "auto|fast|fp32|fp16", NULL, read_choice, FIELD(precision), FOR_ALL, 0, 0,
     "fast is the quickest within 0.02, and the default of selfplay, match, uci and gtp; auto is that on the "
     "GPU, "
     "and as accurate as FP32 on the CPU"},
    {"--experimental-kernels", "off|auto|always", "off", read_choice, FIELD(experimental_kernels), FOR_ALL, 0,
     0, "GPU kernels that no real GPU has passed yet; auto uses those that match the CPU and are faster"},
    {"--device", "N", "0", read_count, FIELD(device), FOR_ALL, 0, REPORT_MAX_DEVICES - 1,
     "Which GPU, as doctor numbers them"},
    {"--gpu-memory-mb", "N", "auto", read_count, FIELD(gpu_memory_mb), FOR_ALL, 1, 1 << 24,
     "The most that all models together take of the GPU; auto is what they need"},
    {"--gpu-timeout", "S", "60", read_seconds, FIELD(gpu_timeout), FOR_ALL, 0, 86400,
     "A GPU that takes longer over a batch counts as hung"},
    {"--isa", "auto|amx|avx512-vnni|avx512|avx2-vnni|avx2|neon|portable", "auto", read_choice, FIELD(isa),
     FOR_ALL, 0, 0, "The cpu backend's instruction set"},
    {"--threads", "N", "auto", read_count, FIELD(threads), FOR_ALL, 1, 1024,
     "Compute threads; auto follows the affinity mask and cgroup quota"},
    {"--max-batch", "N", "auto", read_count, FIELD(max_batch), FOR_ALL, 1, MAX_BATCH_LIMIT,
     "Positions in a batch; auto is 32 a thread, and at least 64, or 256 on a GPU"},
    {"--max-queue", "N", "8192", read_count, FIELD(max_queue), FOR_SERVE | FOR_EVAL, 1, 1 << 24,
     "Positions that may wait for one model; past that a request gets 503"},
    {"--cache-mb", "N", "64", read_count, FIELD(cache_mb),
     FOR_SERVE | FOR_EVAL | FOR_UCI | FOR_GTP | FOR_SEARCH | FOR_GAMES, 0, 1 << 24,
     "0 turns off the cache and the merging of equal positions"},
    {"--max-visits", "N", "10000000", read_count, FIELD(search_limits.max_visits), FOR_SERVE | FOR_SEARCH, 1,
     SEARCH_MAX_VISITS, "The most that one search may ask for or make"},
    {"--max-search-seconds", "S", "600", read_seconds, FIELD(search_limits.max_search_seconds),
     FOR_SERVE | FOR_SEARCH, 0, 31536000, "The longest that a request's searches may ask for or take"},
    {"--max-searches", "N", "8192", read_count, FIELD(search_limits.max_searches), FOR_SERVE | FOR_SEARCH, 1,
     1 << 20, "Positions that may be searched at once; past that a request gets 503"},
    {"--max-tree-mb", "N", "2048", read_count, FIELD(search_limits.max_tree_mb),
     FOR_SERVE | FOR_SEARCH | FOR_GAMES | FOR_GTP, 1, 1 << 24,
     "Memory of all search trees together; once it is full, searches answer with what they have, and games "
     "stop"},
    {"--watch", NULL, NULL, read_switch, FIELD(watch), FOR_SERVE, 0, 0,
     "Load, reload and drop models as their files change"},
    {"--default-model", "NAME", NULL, read_text, FIELD(default_model), FOR_SERVE, 0, 0,
     "Answers requests that name no model"},
    {"--api-key-file", "FILE", NULL, read_text, FIELD(api_key_file), FOR_SERVE, 0, 0,
     "Keys that clients must send as \"Authorization: Bearer KEY\", one on each line"},
    {"--admin-key-file", "FILE", NULL, read_text, FIELD(admin_key_file), FOR_SERVE, 0, 0,
     "Keys that may also load, reload and unload models"},
    {"--positions-per-minute", "N", "unlimited", read_rate, FIELD(rates.per_minute[WORK_POSITIONS]),
     FOR_SERVE, 0, 0, "What each API key may have evaluated or searched; past that a request gets 429"},
    {"--visits-per-minute", "N", "unlimited", read_rate, FIELD(rates.per_minute[WORK_VISITS]), FOR_SERVE, 0,
     0, "The same for the visits of its searches"},
    {"--cors-origin", "ORIGIN", NULL, read_another_text, FIELD(cors_origins), FOR_SERVE, 0, 0,
     "Pages that may call, such as https://example.com, or * for any; repeat it, or use commas"},
    {"--max-pending-mb", "N", "1024", read_count, FIELD(max_pending_mb), FOR_SERVE, 1, 1 << 24,
     "Memory that unfinished requests may hold together; past that a request gets 503"},
    {"--max-connections", "N", "16384", read_count, FIELD(max_connections), FOR_SERVE, 1, 1 << 20,
     "More wait to be accepted"},
    {"--client-timeout", "S", "120", read_seconds, FIELD(client_timeout), FOR_SERVE, 0, 86400,
     "Seconds that a client may idle, or take for its headers, its body or its answer"},
    {"--log-level", "error|warning|info|debug", "info", read_choice, FIELD(log_level), FOR_ALL | FOR_PROBE, 0,
     0, "debug adds a line for each request"},
    {"--log-format", "text|json", "text", read_choice, FIELD(log_format), FOR_ALL | FOR_PROBE, 0, 0,
     "Of the lines on standard error"},
    {"--batch", "N,N,...", "1,8,64", read_counts, FIELD(batch), FOR_BENCH, 1, MAX_BATCH_LIMIT,
     "The batch sizes to measure"},
    {"--seconds", "S", "1", read_seconds, FIELD(seconds), FOR_BENCH, 0, 86400, "How long to measure each"},
    {"--profile", NULL, NULL, read_switch, FIELD(profile), FOR_BENCH, 0, 0,
     "Also show the time of each step"},
    {"--games", "N", "200", read_count, FIELD(play.games), FOR_GAMES, 1, 1000000000, "How many to play"},
    {"--visits", "N", "800", read_count, FIELD(play.visits), FOR_GAMES | FOR_GTP, 1, 10000000,
     "New ones for each move; 1 is the bare policy"},
    {"--out", "DIR", NULL, read_text, FIELD(play.out), FOR_SELFPLAY, 0, 0,
     "The folder that shards are added to"},
    {"--sgf", "FILE", NULL, read_text, FIELD(play.sgf), FOR_GAMES, 0, 0,
     "Games of Go are added to it as they end"},
    {"--resign-chance", "SHARE", "0.02", read_number, FIELD(resign_chance), FOR_GTP, 0, 1,
     "Resign once the chance to win has been below it for three moves; 0 never does"},
    {"--method", "puct|gumbel", "puct", read_choice, FIELD(play.method), FOR_GAMES, 0, 0,
     "Of the search; gumbel learns more from few visits"},
    {"--noise", "SHARE", "0.25", read_number, FIELD(play.noise), FOR_SELFPLAY, 0, 1,
     "Of Dirichlet noise at the root; for gumbel, any share turns its own noise on"},
    {"--temperature", "T", "1", read_number, FIELD(play.temperature), FOR_SELFPLAY, 0, 100,
     "For choosing a game's first moves; 0 takes the best"},
    {"--temperature-moves", "N", "30", read_count, FIELD(play.temperature_moves), FOR_SELFPLAY, 0,
     MAX_GAME_MOVES, "How many those are, counting both players'"},
    {"--final-temperature", "T", "0", read_number, FIELD(play.final_temperature), FOR_SELFPLAY, 0, 100,
     "For the moves after them"},
    {"--opening-moves", "N", "auto", read_count_or_not_given, FIELD(play.opening_moves), FOR_GAMES, 0,
     MAX_GAME_MOVES, "Random ones that begin a game, or in selfplay up to so many; auto is 4, or there 0"},
    {"--max-moves", "N", "1000", read_count, FIELD(play.max_moves), FOR_GAMES, 1, MAX_GAME_MOVES,
     "A game that gets this long ends as a draw"},
    {"--seed", "N", "auto", read_count_or_not_given, FIELD(play.seed), FOR_GAMES, 0, MAX_SEED,
     "The same one gives the same games on the CPU; auto draws one"},
    {"--parallel-games", "N", "auto", read_count, FIELD(play.parallel_games), FOR_GAMES, 1, 65536,
     "Games at once; auto is 256 or more, if their trees fit --max-tree-mb"},
    {"--search-threads", "N", "auto", read_count, FIELD(play.search_threads), FOR_GAMES, 1, 256,
     "Threads for the trees, beside --threads; auto is from 2 to 16, by the cores"},
    {"--shard-games", "N", "1000", read_count, FIELD(play.shard_games), FOR_SELFPLAY, 1, 1000000,
     "The most in a shard; one is also written at 128 MB, or after a minute"},
    {"--all-symmetries", NULL, NULL, read_switch, FIELD(play.all_symmetries), FOR_SELFPLAY, 0, 0,
     "Write each position once for each of the board's symmetries"},
    {"--opponent-precision", "auto|fast|fp32", NULL, read_choice, FIELD(opponent_precision), FOR_MATCH, 0, 0,
     "For the second model, in place of --precision"},
    {"--sprt", "ELO0,ELO1", NULL, read_elo_range, FIELD(play.sprt), FOR_MATCH, -1000, 1000,
     "Stop once either lead is clearly the likelier, and exit with 0 only for ELO1"},
    {"--json", NULL, NULL, read_switch, FIELD(json), FOR_INSPECT | FOR_BENCH | FOR_DOCTOR | FOR_GAMES, 0, 0,
     "Print JSON"},
};

static bool set(Options *options, const Flag *flag, const char *source, const char *text, Error *error) {
    if (flag->read(flag, text, (char *)options + flag->offset, error))
        return true;
    error_prefix(error, "%s is \"%.100s\"; expected ", source, text);
    return false;
}

/* "BOARDEVAL_MAX_BATCH" for --max-batch. */
static void name_variable(const Flag *flag, char name[NAME_BYTES]) {
    snprintf(name, NAME_BYTES, VARIABLE_PREFIX "%s", flag->name + strlen("--"));
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper(*c));
}

static bool read_environment(Options *options, const Flag *flag, Error *error) {
    char name[NAME_BYTES];
    name_variable(flag, name);
    const char *text = getenv(name);
    /* Kubernetes sets BOARDEVAL_PORT=tcp://... for a Service of our name. */
    if (!text || !text[0] || (flag->offset == FIELD(port) && strstr(text, "://")))
        return true;
    return set(options, flag, name, text, error);
}

/* Its row, or -1. Every command takes every flag, so that one set of them serves for all. */
static int find_flag(const char *argument, Error *error) {
    size_t length = strcspn(argument, "=");
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%.*s", (int)length, argument);
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < COUNT_OF(flags); i++) {
        if (strcmp(flags[i].name, name) == 0)
            return i;
        suggestion_consider(&suggestion, flags[i].name);
    }
    error_format(error, ERROR_BAD_VALUE, "unknown flag %s; %s", name, suggestion_advice(&suggestion));
    return -1;
}

typedef struct {
    char **items;
    int count, taken;
} Arguments;

static char *take_argument(Arguments *arguments) {
    return arguments->items[arguments->taken++];
}

static bool is_repeatable(const Flag *flag) {
    return flag->read == read_another_text;
}

/* Notes the flag's value in its row of `given`, where the last one wins. */
static bool take_flag(Options *options, const char *argument, Arguments *rest, const char **given,
                      Error *error) {
    int row = find_flag(argument, error);
    if (row < 0)
        return false;
    const Flag *flag = &flags[row];

    const char *equals = strchr(argument, '=');
    if (equals)
        given[row] = equals + 1;
    else if (!flag->argument)
        given[row] = "1";
    else if (rest->taken < rest->count)
        given[row] = take_argument(rest);
    else
        return error_set(error, ERROR_BAD_VALUE, "%s needs a value: %s", flag->name, flag->argument);

    if (is_repeatable(flag))
        return set(options, flag, flag->name, given[row], error);
    return true;
}

/* The command line wins over the environment, and that over the default. `given` may be NULL. */
static bool settle_flag(Options *options, CommandBit command, const Flag *flag, const char *given,
                        Error *error) {
    if (flag->fallback) {
        if (!set(options, flag, flag->name, flag->fallback, error))
            return false;
    }
    if (given && !is_repeatable(flag))
        return set(options, flag, flag->name, given, error);
    if (!given && (flag->commands & command))
        return read_environment(options, flag, error);
    return true;
}

bool options_parse(Options *options, CommandBit command, int count, char **arguments, Error *error) {
    *options = (Options){.paths = arguments};
    Arguments rest = {.items = arguments, .count = count};
    const char *given[COUNT_OF(flags)] = {0};
    bool flags_ended = false;
    while (rest.taken < rest.count) {
        char *argument = take_argument(&rest);
        if (flags_ended || argument[0] != '-' || !argument[1]) {
            options->paths[options->path_count++] = argument;
        } else if (strcmp(argument, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            options->help = true;
            return true;
        } else if (!take_flag(options, argument, &rest, given, error)) {
            return false;
        }
    }

    for (int i = 0; i < COUNT_OF(flags); i++)
        if (!settle_flag(options, command, &flags[i], given[i], error))
            return false;
    return true;
}

/* The Python client reads one, and Kubernetes sets several for each Service whose name starts with ours. */
static bool is_for_another_program(const char *name, const char *value) {
    static const char *const patterns[] = {VARIABLE_PREFIX "BINARY", "*_SERVICE_HOST", "*_SERVICE_PORT*",
                                           "*_PORT_[0-9]*"};
    for (int i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return fnmatch("*_PORT", name, 0) == 0 && strstr(value, "://");
}

/* Names are compared without their prefix, which would make all of them look near. */
static void warn_if_unknown(const char *name) {
    char known[COUNT_OF(flags)][NAME_BYTES];
    Suggestion suggestion = {.word = name + strlen(VARIABLE_PREFIX)};
    for (int i = 0; i < COUNT_OF(flags); i++) {
        name_variable(&flags[i], known[i]);
        if (strcmp(known[i], name) == 0)
            return;
        suggestion_consider(&suggestion, known[i] + strlen(VARIABLE_PREFIX));
    }
    if (suggestion.nearest)
        log_warning("the variable %s is unknown and has no effect; did you mean " VARIABLE_PREFIX "%s?", name,
                    suggestion.nearest);
    else
        log_warning("the variable %s is unknown and has no effect; --help lists the flags, and each is a "
                    "variable",
                    name);
}

void options_warn_of_unknown_variables(void) {
    for (char **entry = environ; *entry; entry++) {
        if (strncasecmp(*entry, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) != 0)
            continue;
        size_t length = strcspn(*entry, "=");
        char name[2 * NAME_BYTES];
        snprintf(name, sizeof name, "%.*s", (int)length, *entry);
        if (!is_for_another_program(name, *entry + length))
            warn_if_unknown(name);
    }
}

void options_print_help(CommandBit command, FILE *out) {
    for (int i = 0; i < COUNT_OF(flags); i++) {
        const Flag *flag = &flags[i];
        if (!(flag->commands & command))
            continue;
        fprintf(out, "  %s", flag->name);
        if (flag->argument)
            fprintf(out, " %s", flag->argument);
        fprintf(out, "\n      %s", flag->help);
        if (flag->fallback)
            fprintf(out, " (default: %s)", flag->fallback);
        fprintf(out, "\n");
    }
    fprintf(out, "\nEach flag is also an environment variable, such as BOARDEVAL_THREADS. The flag wins.\n");
}
