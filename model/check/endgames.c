/* A random game that was won is kept if the loser's last position was already lost. Then only the winner
 * has threats. The moves that have nothing to do with them are taken out, since networks misread boards
 * that are strewn with pieces as no real game is. */
#include "model/check/endgames.h"

#include "base/random.h"
#include "games/line.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    NOBODY = -1,
    /* Work is counted in states and the moves listed for them. All of it takes about a tenth of a second. */
    WORK_BUDGET = 60000000,
    WORK_PER_STATE = 300,
    MAX_PLIES = 600,
    MOVES_WEIGHED = 4,
    MAX_THREATS = 2,
};

/* A state that is tried and then forgotten, and its moves. */
typedef struct {
    State *state;
    Move *moves;
} Trial;

typedef struct {
    Move moves[MAX_PLIES];
    int count;
} Record;

typedef struct {
    Move moves[MAX_THREATS];
    int count;
} Threats;

typedef struct {
    const Game *game;
    const EndgameVisitor *visitor;
    const State *start;
    char *states; /* after each ply */
    Move *moves;
    bool *wins;
    Trial after_move, after_reply;
    Move recent_wins[MAX_THREATS]; /* a threat outlasts most moves, so these are tried first */
    int pairs_won_by[ENDGAME_PLAYERS];
    int64_t work;
    uint64_t random;
} Finder;

static const State *state_at(const Finder *finder, int ply) {
    if (ply == 0)
        return finder->start;
    return (const State *)(finder->states + (size_t)(ply - 1) * finder->game->state_bytes);
}

static void play_at(const Finder *finder, int ply, Move move) {
    State *next = (State *)(finder->states + (size_t)ply * finder->game->state_bytes);
    finder->game->rules->play(state_at(finder, ply), move, next);
}

static int list_moves(Finder *finder, const State *state, Move *moves) {
    int count = finder->game->rules->legal_moves(state, moves);
    finder->work += WORK_PER_STATE + count;
    return count;
}

/* Returns how many moves there are after it. */
static int try_move(Finder *finder, const State *state, Move move, const Trial *trial) {
    finder->game->rules->play(state, move, trial->state);
    return list_moves(finder, trial->state, trial->moves);
}

static int winner_of(const State *state, int move_count) {
    Ending ending = state->game->rules->ending(state, move_count);
    if (ending == ENDING_WIN)
        return state->mover;
    return ending == ENDING_LOSS ? 1 - state->mover : NOBODY;
}

static bool is_among(Move move, const Move *moves, int count) {
    for (int i = 0; i < count; i++)
        if (moves[i] == move)
            return true;
    return false;
}

static bool move_wins(Finder *finder, const State *state, Move move) {
    int count = try_move(finder, state, move, &finder->after_reply);
    return winner_of(finder->after_reply.state, count) == state->mover;
}

static bool can_win(Finder *finder, const State *state, const Move *moves, int count) {
    Move *recent = finder->recent_wins;
    for (int i = 0; i < MAX_THREATS; i++)
        if (is_among(recent[i], moves, count) && move_wins(finder, state, recent[i]))
            return true;
    for (int i = 0; i < count && finder->work < WORK_BUDGET; i++) {
        if (move_wins(finder, state, moves[i])) {
            recent[1] = recent[0];
            recent[0] = moves[i];
            return true;
        }
    }
    return false;
}

static bool move_loses(Finder *finder, const State *state, Move move) {
    const Trial *next = &finder->after_move;
    int count = try_move(finder, state, move, next);
    if (finder->game->rules->ending(next->state, count) != ENDING_NONE)
        return winner_of(next->state, count) == 1 - state->mover;
    return next->state->mover != state->mover && can_win(finder, next->state, next->moves, count);
}

static bool is_lost(Finder *finder, const State *state) {
    int count = list_moves(finder, state, finder->moves);
    for (int i = 0; i < count; i++)
        if (!move_loses(finder, state, finder->moves[i]))
            return false;
    return true;
}

/* Lists the moves of a won position, and flags those that win. Returns how many moves there are. */
static int find_wins(Finder *finder, const State *state) {
    int count = list_moves(finder, state, finder->moves);
    for (int i = 0; i < count; i++)
        finder->wins[i] = move_wins(finder, state, finder->moves[i]);
    return count;
}

/* Plays the record from that ply on. Returns whether each move is legal, and the threats then stand. */
static bool replay(Finder *finder, const Record *record, int ply, const Threats *threats) {
    int count = 0;
    for (;; ply++) {
        count = list_moves(finder, state_at(finder, ply), finder->moves);
        if (finder->game->rules->ending(state_at(finder, ply), count) != ENDING_NONE)
            return false;
        if (ply == record->count)
            break;
        if (!is_among(record->moves[ply], finder->moves, count))
            return false;
        play_at(finder, ply, record->moves[ply]);
    }
    for (int i = 0; i < threats->count; i++) {
        Move threat = threats->moves[i];
        if (!is_among(threat, finder->moves, count) || !move_wins(finder, state_at(finder, ply), threat))
            return false;
    }
    return true;
}

static bool ends_lost_then_won(Finder *finder, int plies, int winner) {
    if (plies < 1 || state_at(finder, plies)->mover != winner || state_at(finder, plies - 1)->mover == winner)
        return false;
    return is_lost(finder, state_at(finder, plies - 1));
}

/* Takes out a move of each player at a time. It goes backwards, so that the states before the cut stand.
 * Returns how many plies are left, whose states are played. */
static int shorten(Finder *finder, const Record *record, int winner) {
    Threats threats = {0};
    int count = find_wins(finder, state_at(finder, record->count));
    for (int i = 0; i < count && threats.count < MAX_THREATS; i++)
        if (finder->wins[i])
            threats.moves[threats.count++] = finder->moves[i];

    Record shortest = *record;
    for (int cut = record->count - 3; cut >= 0 && finder->work < WORK_BUDGET; cut--) {
        int rest = shortest.count - cut - 2;
        if (rest < 1) /* the loser's last move stays */
            continue;
        Record shorter = shortest;
        memcpy(&shorter.moves[cut], &shortest.moves[cut + 2], (size_t)rest * sizeof(Move));
        shorter.count -= 2;
        if (replay(finder, &shorter, cut, &threats))
            shortest = shorter;
    }

    (void)replay(finder, &shortest, 0, &threats);
    if (ends_lost_then_won(finder, shortest.count, winner))
        return shortest.count;
    (void)replay(finder, record, 0, &threats);
    return record->count;
}

/* The record stops short of the move that wins. */
static void visit_if_lost_before(Finder *finder, const Record *record, int winner) {
    const EndgameVisitor *visitor = finder->visitor;
    if (finder->pairs_won_by[winner] == visitor->pairs || !ends_lost_then_won(finder, record->count, winner))
        return;
    int plies = shorten(finder, record, winner);

    const State *lost = state_at(finder, plies - 1);
    int count = list_moves(finder, lost, finder->moves);
    visitor->visit(visitor->context, &(Endgame){lost, finder->moves, count, NULL});
    const State *won = state_at(finder, plies);
    count = find_wins(finder, won);
    visitor->visit(visitor->context, &(Endgame){won, finder->moves, count, finder->wins});
    finder->pairs_won_by[winner]++;
}

/* Of a few random moves, the one that leaves the fewest replies. Without that, chess is mostly drawn. */
static Move choose_move(Finder *finder, const State *state, int count, int weighed) {
    Move best = NO_MOVE;
    int fewest = INT32_MAX;
    for (int i = 0; i < weighed; i++) {
        Move move = finder->moves[random_bits(&finder->random) % (uint64_t)count];
        int replies = weighed > 1 ? try_move(finder, state, move, &finder->after_move) : 0;
        if (replies < fewest) {
            best = move;
            fewest = replies;
        }
    }
    return best;
}

static void play_random_game(Finder *finder) {
    int favoured = finder->pairs_won_by[0] <= finder->pairs_won_by[1] ? 0 : 1;
    Record record = {0};
    while (record.count < MAX_PLIES && finder->work < WORK_BUDGET) {
        const State *state = state_at(finder, record.count);
        int count = list_moves(finder, state, finder->moves);
        if (finder->game->rules->ending(state, count) != ENDING_NONE) {
            int winner = winner_of(state, count);
            record.count--;
            if (winner != NOBODY)
                visit_if_lost_before(finder, &record, winner);
            return;
        }
        if (count == 0)
            return;
        Move move = choose_move(finder, state, count, state->mover == favoured ? MOVES_WEIGHED : 1);
        play_at(finder, record.count, move);
        record.moves[record.count++] = move;
    }
}

static bool is_done(const Finder *finder) {
    int pairs = finder->visitor->pairs;
    if (finder->pairs_won_by[0] == pairs && finder->pairs_won_by[1] == pairs)
        return true;
    return finder->work >= WORK_BUDGET;
}

static bool prepare(Finder *finder, Line *line, Error *error) {
    size_t max_moves = (size_t)finder->game->max_moves;
    size_t state_bytes = finder->game->state_bytes;
    finder->states = malloc(MAX_PLIES * state_bytes);
    finder->moves = malloc(max_moves * sizeof(Move));
    finder->wins = malloc(max_moves * sizeof(bool));
    finder->after_move = (Trial){malloc(state_bytes), malloc(max_moves * sizeof(Move))};
    finder->after_reply = (Trial){malloc(state_bytes), malloc(max_moves * sizeof(Move))};
    if (!finder->states || !finder->moves || !finder->wins || !finder->after_move.state ||
        !finder->after_move.moves || !finder->after_reply.state || !finder->after_reply.moves)
        return error_no_memory(error);
    if (!line_start(line, NULL, "", error))
        return false;
    finder->start = line->last;
    return true;
}

bool endgames_find(const Game *game, const EndgameVisitor *visitor, Error *error) {
    assert(game->can_end && game->player_count == ENDGAME_PLAYERS);
    Finder finder = {.game = game, .visitor = visitor, .recent_wins = {NO_MOVE, NO_MOVE}};
    Line line = {.game = game};
    bool ok = prepare(&finder, &line, error);
    while (ok && !is_done(&finder))
        play_random_game(&finder);

    line_clear(&line);
    free(finder.states);
    free(finder.moves);
    free(finder.wins);
    free(finder.after_move.state);
    free(finder.after_move.moves);
    free(finder.after_reply.state);
    free(finder.after_reply.moves);
    return ok;
}
