#include "base/integers.h"
#include "server/cli/commands.h"
#include "server/cli/signals.h"
#include "server/log.h"

#include <limits.h>
#include <string.h>

enum { EXIT_FAILED = 1, EXIT_MISUSED = 2 };

typedef struct {
    const char *name, *arguments, *summary, *example;
    CommandBit bit;
    int min_paths, max_paths;
    bool (*run)(const Options *options, const Runtime *runtime, Error *error);
} Command;

static const Command commands[] = {
    {"serve", "[PATH...]",
     "Serve networks, folders of them, Triton repositories or NAME=PATH, or else the built-in Connect Four",
     "serve checkpoints/ --watch", FOR_SERVE, 0, INT_MAX, command_serve},
    {"eval", "MODEL [FILE]", "Answer /evaluate bodies (one, or JSON Lines) from a file or standard input",
     "eval net.onnx positions.jsonl", FOR_EVAL, 1, 2, command_eval},
    {"search", "MODEL [FILE]", "Answer /search bodies (one, or JSON Lines) from a file or standard input",
     "search net.onnx positions.jsonl", FOR_SEARCH, 1, 2, command_search},
    {"selfplay", "MODEL --out DIR", "Play a model against itself, and write the games as shards to train on",
     "selfplay net.onnx --games 1000 --visits 200 --out games/", FOR_SELFPLAY, 1, 1, command_selfplay},
    {"match", "MODEL MODEL", "Play two models against each other, and estimate the first one's lead in Elo",
     "match new.onnx best.onnx --games 400 --visits 200", FOR_MATCH, 2, 2, command_match},
    {"uci", "MODEL", "Play chess as a UCI engine, on standard input and output", "uci maia-1900.onnx",
     FOR_UCI, 1, 1, command_uci},
    {"gtp", "MODEL", "Play Go as a GTP engine, on standard input and output", "gtp kata1.bin.gz", FOR_GTP, 1,
     1, command_gtp},
    {"inspect", "MODEL", "Show inputs, outputs, roles, the fused plan, FLOPs and memory", "inspect net.onnx",
     FOR_INSPECT, 1, 1, command_inspect},
    {"bench", "MODEL", "Measure positions a second and latency", "bench net.onnx --batch 1,64 --profile",
     FOR_BENCH, 1, 1, command_bench},
    {"doctor", "[MODEL]", "Explain whether and why the GPU can be used; exits with 0 only if it can",
     "doctor net.onnx", FOR_DOCTOR, 0, 1, command_doctor},
    {"probe", "", "Exit with 0 if the server at --host and --port is ready", "probe --port 8080", FOR_PROBE,
     0, 0, command_probe},
};

static void print_overview(FILE *out) {
    fprintf(out, "boardeval is an inference server for game-board neural networks.\n\nUsage:\n");
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  boardeval %s %s\n      %s\n", commands[i].name, commands[i].arguments,
                commands[i].summary);
    fprintf(out, "  boardeval COMMAND --help\n  boardeval --version\n\nFlags:\n");
    options_print_help(FOR_ALL, out);
}

static void print_help(const Command *command) {
    printf("Usage: boardeval %s %s [FLAGS]\n\n%s.\n\nExample:\n  boardeval %s\n\nFlags:\n", command->name,
           command->arguments, command->summary, command->example);
    options_print_help(command->bit, stdout);
}

/* The runtime is the caller's to stop, even after a failure. */
static bool start_and_run(const Command *command, const Options *options, Runtime *runtime, Error *error) {
    if (command->bit == FOR_SERVE || command->bit == FOR_SELFPLAY) {
        if (!signals_start(error))
            return false;
    }
    if (command->bit != FOR_PROBE) {
        if (!runtime_start(runtime, options, command->bit, error))
            return false;
    }
    return command->run(options, runtime, error);
}

static const char *miscount_text(const Command *command, int path_count) {
    if (path_count > command->max_paths)
        return "too many arguments";
    return path_count == 0 ? "an ONNX model is needed" : "a second model is needed";
}

static int run(const Command *command, int count, char **arguments) {
    Options options;
    Error error;
    if (!options_parse(&options, command->bit, count, arguments, &error)) {
        log_error("%s", error.message);
        return EXIT_MISUSED;
    }
    if (options.help) {
        print_help(command);
        return 0;
    }

    log_configure(options.log_level, options.log_format);
    options_warn_of_unknown_variables();
    if (options.path_count < command->min_paths || options.path_count > command->max_paths) {
        log_error("%s; usage: boardeval %s %s", miscount_text(command, options.path_count), command->name,
                  command->arguments);
        return EXIT_MISUSED;
    }

    Runtime runtime = {0};
    bool ok = start_and_run(command, &options, &runtime, &error);
    runtime_stop(&runtime);
    if (!ok)
        log_error("%s", error.message);
    return ok ? 0 : EXIT_FAILED;
}

int main(int count, char **arguments) {
    if (count < 2) {
        print_overview(stderr);
        return EXIT_MISUSED;
    }
    const char *word = arguments[1];
    if (strcmp(word, "--version") == 0) {
        printf("boardeval %s\n", BOARDEVAL_VERSION);
        return 0;
    }
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_overview(stdout);
        return 0;
    }
    Suggestion suggestion = {.word = word};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(word, commands[i].name) == 0)
            return run(&commands[i], count - 2, arguments + 2);
        suggestion_consider(&suggestion, commands[i].name);
    }
    log_error("unknown command \"%.100s\"; %s", word, suggestion_advice(&suggestion));
    return EXIT_MISUSED;
}
