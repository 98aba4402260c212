/* One turn at reading a chess position of plain numbers and writing its policy, through the server's code
 * or through jansson alone. Prints the mean seconds of each half, once it has seen that no number changed. */
#include "base/clock.h"
#include "base/random.h"
#include "server/api/tensor_reader.h"
#include "server/json/text_buffer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INPUTS = 7168, ACTIONS = 1858, POSITIONS = 16, FLOAT_DIGITS = 9 };

typedef struct {
    float input[INPUTS], policy[ACTIONS];
    char body[INPUTS * 32];
    size_t length;
} Sample;

typedef struct {
    const char *name;
    bool (*read)(const char *text, size_t length, float *input);
    char *(*write)(const float *policy); /* the caller frees the text */
} Codec;

static bool read_ours(const char *text, size_t length, float *input) {
    Body body;
    Error error;
    bool ok = body_parse(&body, text, length, (MemoryLimit){0}, &error) &&
              tensor_read(&(Field){&body, json_object_get(body.root, "input"), "", "input"}, "chess",
                          TYPE_FLOAT, &(Shape){.rank = 1, .dims = {INPUTS}}, input, &error);
    body_clear(&body);
    return ok;
}

static char *write_ours(const float *policy) {
    TextBuffer reply = {0};
    buffer_text(&reply, "{\"policy\":");
    buffer_list(&reply, TYPE_FLOAT, policy, ACTIONS);
    buffer_text(&reply, "}");
    return reply.data;
}

static bool load_list(const char *text, size_t length, const char *key, float *numbers, size_t count) {
    json_t *root = json_loadb(text, length, 0, NULL);
    const json_t *list = json_object_get(root, key);
    bool ok = json_array_size(list) == count;
    for (size_t i = 0; ok && i < count; i++)
        numbers[i] = (float)json_number_value(json_array_get(list, i));
    json_decref(root);
    return ok;
}

static bool read_jansson(const char *text, size_t length, float *input) {
    return load_list(text, length, "input", input, INPUTS);
}

static char *write_jansson(const float *policy) {
    json_t *list = json_array();
    for (int i = 0; i < ACTIONS; i++)
        json_array_append_new(list, json_real(policy[i]));
    json_t *root = json_pack("{s:o}", "policy", list);
    char *text = json_dumps(root, JSON_COMPACT | JSON_REAL_PRECISION(FLOAT_DIGITS));
    json_decref(root);
    return text;
}

/* Numbers as Python's json.dumps writes them: whole ones, or float32 spelled out as a double. */
static void make_sample(Sample *sample, bool is_planes, uint64_t seed) {
    char *end = stpcpy(sample->body, "{\"input\": [");
    for (int i = 0; i < INPUTS; i++) {
        float unit = random_unit(&seed);
        sample->input[i] = is_planes ? (float)(unit < 0.15F) : 6 * unit - 3;
        end += sprintf(end, "%s%.17g", i ? ", " : "", (double)sample->input[i]);
    }
    sample->length = (size_t)(stpcpy(end, "]}") - sample->body);
    for (int i = 0; i < ACTIONS; i++)
        sample->policy[i] = expf(-5 - 12 * random_unit(&seed));
}

static bool are_equal(const float *a, const float *b, int count) {
    for (int i = 0; i < count; i++)
        if (a[i] != b[i])
            return false;
    return true;
}

static bool keeps_numbers(const Codec *codec, const Sample *sample) {
    float input[INPUTS], policy[ACTIONS];
    char *reply = codec->write(sample->policy);
    bool ok = codec->read(sample->body, sample->length, input) && are_equal(input, sample->input, INPUTS) &&
              reply && load_list(reply, strlen(reply), "policy", policy, ACTIONS) &&
              are_equal(policy, sample->policy, ACTIONS);
    free(reply);
    return ok;
}

/* The samples differ, so that the branch predictor cannot learn one by heart. */
static void time_turn(const Codec *codec, const Sample *samples, double seconds) {
    float input[INPUTS];
    int64_t runs = 0, read_ns = 0, write_ns = 0;
    do {
        const Sample *sample = &samples[runs++ % POSITIONS];
        int64_t start_ns = clock_now_ns();
        codec->read(sample->body, sample->length, input);
        int64_t middle_ns = clock_now_ns();
        free(codec->write(sample->policy));
        write_ns += clock_now_ns() - middle_ns;
        read_ns += middle_ns - start_ns;
    } while ((double)(read_ns + write_ns) < seconds * NS_PER_SECOND);
    printf("%g %g\n", (double)read_ns / NS_PER_SECOND / (double)runs,
           (double)write_ns / NS_PER_SECOND / (double)runs);
}

int main(int count, char **arguments) {
    static const Codec codecs[] = {{"boardeval", read_ours, write_ours},
                                   {"jansson", read_jansson, write_jansson}};
    const Codec *codec = NULL;
    for (size_t i = 0; count == 4 && i < sizeof codecs / sizeof *codecs; i++)
        if (strcmp(arguments[1], codecs[i].name) == 0)
            codec = &codecs[i];
    if (!codec || (strcmp(arguments[2], "planes") != 0 && strcmp(arguments[2], "floats") != 0)) {
        fprintf(stderr, "usage: json_speed boardeval|jansson planes|floats SECONDS\n");
        return 2;
    }
    static Sample samples[POSITIONS];
    for (int i = 0; i < POSITIONS; i++) {
        make_sample(&samples[i], strcmp(arguments[2], "planes") == 0, (uint64_t)i);
        if (!keeps_numbers(codec, &samples[i])) {
            fprintf(stderr, "json_speed: %s changed a number\n", codec->name);
            return 1;
        }
    }
    time_turn(codec, samples, strtod(arguments[3], NULL));
    return 0;
}
