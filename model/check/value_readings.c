#include "model/check/value_readings.h"

#include "model/roles/heads.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum { PLAYERS = 2, WDL_COUNT = 3, MAX_READINGS = 16 };
enum { LOST, WON, RESULTS };

/* A reading is convincing if, for each player, the mean when won is this far above the mean when lost, and
 * the won position ranks higher in this share of all pairs. Untrained networks very seldom do both. */
static const double convincing_gap = 0.8;
static const double convincing_ranking = 0.88;
/* A wrong range or order halves the gap. So does a network that overlooks its losses, and to tell them
 * apart the other reading must put wins and losses this far on their own sides of 0. */
static const double doubtful_share_of_gap = 0.65;
static const double clear_margin = 0.25;

typedef struct {
    ValueRole role;       /* its `part` is left as the model has it */
    int order[WDL_COUNT]; /* where each of its numbers stands among the result's */
    const char *fault;    /* of the model's own reading, if this one is right */
} Reading;

typedef struct {
    Reading items[MAX_READINGS];
    int count;
} Readings;

typedef struct {
    double means[PLAYERS][RESULTS];
    /* These are the worse player's. */
    double gap, ranking;
    double margin; /* the lesser of the mean when won, and the negated mean when lost */
} Score;

static double value_by(const Reading *reading, const ValueSample *sample) {
    float raw[WDL_COUNT] = {0};
    for (int i = 0; i < reading->role.count; i++)
        raw[i] = sample->raw[reading->order[i]];
    Outcome outcome;
    Error ignored;
    if (!heads_value(&reading->role, raw, sample->mover, &outcome, &ignored))
        return 0;
    return fmax(-1, fmin(outcome.value, 1));
}

/* The share of the player's pairs of a won and a lost position in which the won one has the higher value. */
static double ranking_of(int player, const ValueSample *samples, const double *values, int count) {
    double pairs = 0;
    double right = 0;
    for (int won = 0; won < count; won++)
        for (int lost = 0; lost < count; lost++) {
            if (samples[won].mover != player || samples[lost].mover != player || !samples[won].is_won ||
                samples[lost].is_won)
                continue;
            pairs++;
            if (values[won] > values[lost])
                right++;
        }
    return right / pairs;
}

static Score score_of(const Reading *reading, const ValueSample *samples, int count) {
    assert(count <= MAX_VALUE_SAMPLES);
    Score score = {.gap = INFINITY, .ranking = 1, .margin = 1};
    double values[MAX_VALUE_SAMPLES];
    int sizes[PLAYERS][RESULTS] = {0};
    for (int i = 0; i < count; i++) {
        values[i] = value_by(reading, &samples[i]);
        int result = samples[i].is_won ? WON : LOST;
        score.means[samples[i].mover][result] += values[i];
        sizes[samples[i].mover][result]++;
    }
    for (int player = 0; player < PLAYERS; player++) {
        double *means = score.means[player];
        means[WON] /= sizes[player][WON];
        means[LOST] /= sizes[player][LOST];
        score.gap = fmin(score.gap, means[WON] - means[LOST]);
        score.ranking = fmin(score.ranking, ranking_of(player, samples, values, count));
        score.margin = fmin(score.margin, fmin(means[WON], -means[LOST]));
    }
    return score;
}

static bool is_convincing(const Score *score) {
    return score->gap >= convincing_gap && score->ranking >= convincing_ranking;
}

/* Adds it as the mover's value, and as the first player's. The second player's is the first's reversed. */
static void add_in_each_view(Readings *readings, Reading reading, const ValueRole *own) {
    static const int views[] = {VIEW_OF_MOVER, 0};
    const char *fault = reading.fault;
    for (int i = 0; i < PLAYERS; i++) {
        reading.role.view = views[i];
        bool differs_in_view = (views[i] == VIEW_OF_MOVER) != (own->view == VIEW_OF_MOVER);
        reading.fault = differs_in_view ? "view" : fault;
        readings->items[readings->count++] = reading;
    }
}

static bool are_all_from_0_to_1(const ValueSample *samples, int count) {
    for (int i = 0; i < count; i++)
        if (!(samples[i].raw[0] >= 0 && samples[i].raw[0] <= 1))
            return false;
    return true;
}

static void add_scalar_readings(const ValueRole *own, const ValueSample *samples, int count,
                                Readings *readings) {
    Reading reading = {.role = *own, .fault = "sign"};
    bool has_usual_range = own->low == -1 && own->high == 1;
    if (has_usual_range && are_all_from_0_to_1(samples, count)) {
        reading.role.low = 0;
        reading.fault = "range";
    }
    add_in_each_view(readings, reading, own);
    double low = reading.role.low;
    reading.role.low = reading.role.high;
    reading.role.high = low;
    add_in_each_view(readings, reading, own);
}

static void add_wdl_readings(const ValueRole *own, Readings *readings) {
    for (int win = 0; win < WDL_COUNT; win++)
        for (int loss = 0; loss < WDL_COUNT; loss++) {
            if (win == loss)
                continue;
            int draw = WDL_COUNT - win - loss;
            add_in_each_view(readings, (Reading){*own, {win, draw, loss}, "order"}, own);
        }
}

/* The players may be the other way round, or the numbers may be the mover's and the opponent's. */
static void add_per_player_readings(const ValueRole *own, Readings *readings) {
    readings->items[readings->count++] = (Reading){*own, {1, 0}, "order"};
    for (int index = 0; index < PLAYERS; index++) {
        Reading reading = {*own, {index}, "view"};
        reading.role.kind = VALUE_SCALAR;
        reading.role.count = 1;
        readings->items[readings->count++] = reading;
    }
}

/* The same reading, as a manifest would most plainly give it. */
static ValueRole as_role(const Reading *reading, const ValueRole *own) {
    ValueRole role = reading->role;
    if (role.kind == VALUE_SCALAR && role.view == 0 && role.low > role.high) {
        role.view = 1;
        role.low = reading->role.high;
        role.high = reading->role.low;
    }
    bool is_reordered = role.count != own->count;
    for (int i = 0; i < role.count; i++)
        if (reading->order[i] != i)
            is_reordered = true;
    if (!is_reordered)
        return role;

    role.part.count = (int)role.count;
    for (int i = 0; i < role.count; i++)
        role.part.indices[i] = own->part.count > 0 ? own->part.indices[reading->order[i]] : reading->order[i];
    return role;
}

static bool doubt(Model *model, const Score *own, const Reading *better, Error *error) {
    Roles *roles = &model->roles;
    roles->value.is_guessed = true;
    roles->better_value = as_role(better, &roles->value);
    roles->has_better_value = true;

    json_t *line = roles_describe_value(&roles->better_value, model->graph);
    char *text = json_dumps(line, JSON_REAL_PRECISION(9));
    json_decref(line);
    if (!text)
        return error_no_memory(error);
    notes_add(
        &model->notes,
        "the value's %s looks wrong: one move from a win it averages %+.2f for the first player and %+.2f "
        "for the second, and from a loss %+.2f and %+.2f; to fix it, put in the manifest \"value\": %s",
        better->fault, own->means[0][WON], own->means[1][WON], own->means[0][LOST], own->means[1][LOST],
        text);
    free(text);
    return true;
}

bool value_readings_judge(Model *model, const ValueSample *samples, int count, Error *error) {
    ValueRole *value = &model->roles.value;
    Score own = score_of(&(Reading){.role = *value, .order = {0, 1, 2}}, samples, count);
    Readings readings = {0};
    if (value->kind == VALUE_SCALAR)
        add_scalar_readings(value, samples, count, &readings);
    else if (value->kind == VALUE_PER_PLAYER)
        add_per_player_readings(value, &readings);
    else
        add_wdl_readings(value, &readings);

    const Reading *best = NULL;
    Score best_score = own;
    for (int i = 0; i < readings.count; i++) {
        Score score = score_of(&readings.items[i], samples, count);
        if (score.gap > best_score.gap) {
            best = &readings.items[i];
            best_score = score;
        }
    }
    if (!is_convincing(&best_score))
        return true;
    if (!best || own.gap >= doubtful_share_of_gap * best_score.gap) {
        value->is_guessed = false;
        return true;
    }
    if (own.gap < 0 || best_score.margin >= clear_margin)
        return doubt(model, &own, best, error);
    return true;
}
