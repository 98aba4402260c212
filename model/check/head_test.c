#include "model/check/head_test.h"

#include "model/check/endgames.h"
#include "model/check/value_readings.h"
#include "model/probes.h"
#include "model/roles/heads.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* For each player as the winner, there are so many pairs of a lost and a won position. */
enum { MIN_PAIRS = 8, MAX_PAIRS = 16, POSITIONS_PER_PAIR = 2 * ENDGAME_PLAYERS };
enum { MAX_POSITIONS = MAX_PAIRS * POSITIONS_PER_PAIR };
_Static_assert((int)MAX_POSITIONS <= MAX_VALUE_SAMPLES, "each position is a sample");

/* What the test may cost. A network too large for the fewest pairs is not tested. The reference backend
 * has no plan, and is far slower. */
static const double multiply_add_budget = 3e10;
static const double unplanned_multiply_add_budget = 3e8;

/* How much more of the policy than chance would give must go to the moves that win. */
static const double confirming_gain = 0.3;

typedef enum { ACTION_ILLEGAL, ACTION_LEGAL, ACTION_WINS } ActionMark;

typedef struct {
    Model *model;
    Probes probes;
    int count;
    ValueSample samples[MAX_POSITIONS];
    uint8_t *marks;   /* for each position and policy index */
    uint8_t *allowed; /* scratch, for each policy index */
    float *priors;    /* the same */
} HeadTest;

static uint8_t *marks_of(const HeadTest *test, int position) {
    return test->marks + position * test->model->roles.policy.actions;
}

static const uint8_t *allowed_in(const HeadTest *test, int position) {
    const uint8_t *marks = marks_of(test, position);
    for (int64_t i = 0; i < test->model->roles.policy.actions; i++)
        test->allowed[i] = marks[i] == ACTION_ILLEGAL ? 0 : 1;
    return test->allowed;
}

static void mark_actions(const HeadTest *test, int position, const Endgame *endgame) {
    const Encoder *encoder = test->model->board->encoder;
    uint8_t *marks = marks_of(test, position);
    for (int i = 0; i < endgame->move_count; i++) {
        int index =
            encoder->encoding->policy_index(encoder, endgame->state, endgame->moves[i], SYMMETRY_NONE);
        if (index != NO_ACTION)
            marks[index] = endgame->wins && endgame->wins[i] ? ACTION_WINS : ACTION_LEGAL;
    }
}

/* Inputs beside the board are those of the model's example. */
static void add_position(void *context, const Endgame *endgame) {
    HeadTest *test = context;
    const Model *model = test->model;
    const Graph *graph = model->graph;
    int position = test->count++;
    test->samples[position] = (ValueSample){.mover = endgame->state->mover, .is_won = endgame->wins != NULL};

    char *record = (char *)test->probes.slots[position].input;
    memcpy(record, model->example, record_input_bytes(graph));
    MoveList legal = {endgame->moves, endgame->move_count};
    board_encode_over(model->board, graph, endgame->state, legal, record);

    if (model->roles.policy.result != NO_ROLE)
        mark_actions(test, position, endgame);
    if (model->roles.mask.input != NO_ROLE)
        roles_write_mask(&model->roles, graph, allowed_in(test, position), record);
}

static bool has_enough_positions(const HeadTest *test) {
    int wins[ENDGAME_PLAYERS] = {0};
    for (int i = 0; i < test->count; i++)
        if (test->samples[i].is_won)
            wins[test->samples[i].mover]++;
    return wins[0] >= MIN_PAIRS && wins[1] >= MIN_PAIRS;
}

/* The policy's share for the moves that win, less what chance would give them. */
static double winning_gain(const HeadTest *test, int position) {
    const Model *model = test->model;
    const float *scores =
        slot_result(&test->probes.slots[position], model->graph, model->roles.policy.result);
    Error ignored;
    if (!heads_policy(&model->roles, scores, allowed_in(test, position), 1, test->priors, &ignored))
        return 0;

    const uint8_t *marks = marks_of(test, position);
    double share = 0;
    double winning = 0;
    double legal = 0;
    for (int64_t i = 0; i < model->roles.policy.actions; i++) {
        if (marks[i] != ACTION_ILLEGAL)
            legal++;
        if (marks[i] == ACTION_WINS) {
            winning++;
            share += test->priors[i];
        }
    }
    return share - winning / fmax(legal, 1);
}

/* A policy that finds the wins also shows that the network sees the board as it should. */
static void judge_policy(const HeadTest *test) {
    double gain = 0;
    int won = 0;
    for (int i = 0; i < test->count; i++) {
        if (test->samples[i].is_won) {
            gain += winning_gain(test, i);
            won++;
        }
    }
    if (gain >= confirming_gain * won) {
        test->model->roles.policy.is_guessed = false;
        test->model->board->is_guessed = false;
    }
}

static bool run(HeadTest *test, int pairs, Error *error) {
    Model *model = test->model;
    const Roles *roles = &model->roles;
    int most = pairs * POSITIONS_PER_PAIR;
    size_t actions = (size_t)roles->policy.actions + 1;
    test->marks = calloc((size_t)most, actions);
    test->allowed = calloc(actions, 1);
    test->priors = calloc(actions, sizeof(float));
    if (!test->marks || !test->allowed || !test->priors)
        return error_no_memory(error);
    if (!probes_create(&test->probes, model->graph, NULL, most, 1, roles_head_results(roles), error))
        return false;
    if (!endgames_find(model->board->game, &(EndgameVisitor){pairs, add_position, test}, error))
        return false;
    if (!has_enough_positions(test))
        return true;

    test->probes.count = test->count;
    if (!probes_run(&test->probes, &model->engine, error))
        return false;
    if (roles_have_policy(roles))
        judge_policy(test);
    if (roles->value.result == NO_ROLE)
        return true;
    for (int i = 0; i < test->count; i++)
        test->samples[i].raw = slot_result(&test->probes.slots[i], model->graph, roles->value.result);
    return value_readings_judge(model, test->samples, test->count, error);
}

static bool has_something_to_test(const Model *model) {
    const Board *board = model->board;
    if (!board || !board->game->can_end || board->game->player_count != ENDGAME_PLAYERS)
        return false;
    return model->roles.value.result != NO_ROLE || model->roles.policy.is_guessed || board->is_guessed;
}

static int affordable_pairs(const Model *model) {
    double budget = model->plan ? multiply_add_budget : unplanned_multiply_add_budget;
    double pair_cost = POSITIONS_PER_PAIR * fmax(graph_multiply_adds(model->graph), 1);
    return (int)fmin(budget / pair_cost, MAX_PAIRS);
}

bool head_test_run(Model *model, Error *error) {
    if (!has_something_to_test(model))
        return true;
    int pairs = affordable_pairs(model);
    if (pairs < MIN_PAIRS)
        return true;
    HeadTest test = {.model = model};
    bool ok = run(&test, pairs, error);
    probes_clear(&test.probes);
    free(test.marks);
    free(test.allowed);
    free(test.priors);
    return ok;
}
