/* Searches a Connect Four position, and sends its leaves to the server in batches.
 *
 *     cc -O2 mcts.c $(pkg-config --cflags --libs boardeval) -lm -o mcts
 *     ./mcts http://localhost:8080 3324
 *
 * A descent that waits for its leaf counts as a loss on its whole path. That virtual loss steers
 * the next descents elsewhere, so one tree fills a batch. */
#include "connect4.h"

#include <boardeval.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 16, DEFAULT_SIMULATIONS = 800, MAX_SIMULATIONS = 10000000 };
static const double EXPLORATION = 1.5;

typedef struct Node {
    Board board;
    struct Node *parent, *children;
    int child_count, column;
    bool waiting; /* for the server */
    int visits;   /* with those that wait */
    double total; /* of the values, for the player who moved here */
    float prior;
} Node;

typedef struct {
    Node *nodes; /* the root first */
    size_t node_count;
    BoardevalClient *client;
    BoardevalRequest *request;
    size_t planes; /* that the network takes */
    int requests, evaluations;
} Search;

static Node *most_urgent_child(const Node *node) {
    Node *best = node->children;
    double best_score = -INFINITY;
    for (Node *child = node->children; child < node->children + node->child_count; child++) {
        double mean = child->visits ? child->total / child->visits : 0;
        double score = mean + EXPLORATION * child->prior * sqrt(node->visits) / (1 + child->visits);
        if (score > best_score) {
            best = child;
            best_score = score;
        }
    }
    return best;
}

static void add_virtual_loss(Node *leaf) {
    for (Node *node = leaf; node; node = node->parent) {
        node->visits++;
        node->total -= 1;
    }
}

/* Replaces the virtual loss with `value`, which is for the player to move at the leaf. */
static void back_up(Node *leaf, double value) {
    for (Node *node = leaf; node; node = node->parent) {
        value = -value;
        node->total += 1 + value;
    }
}

static void ask_about(Search *search, Node *leaf) {
    uint8_t planes[PLANES][ROWS][COLUMNS];
    int32_t legal[COLUMNS];
    size_t count = 0;
    encode(leaf->board, planes);
    for (int column = 0; column < COLUMNS; column++)
        if (can_play(leaf->board, column))
            legal[count++] = column;
    BoardevalFields *position = boardeval_request_add_position(search->request);
    boardeval_set_tensor(position, "input", BOARDEVAL_U8, planes, search->planes * sizeof *planes);
    boardeval_set_integers(position, "legal", legal, count);
    boardeval_set_number(position, "to_move", leaf->board.moves % 2);
    leaf->waiting = true;
}

static bool expand(Search *search, Node *leaf, const BoardevalValue *result) {
    float policy[COLUMNS];
    double value = boardeval_number(boardeval_field(result, "value"));
    if (boardeval_floats(boardeval_field(result, "policy"), policy, COLUMNS) != COLUMNS || isnan(value)) {
        fprintf(stderr, "the network must give a value, and a policy over %d columns\n", COLUMNS);
        return false;
    }
    leaf->waiting = false;
    leaf->children = &search->nodes[search->node_count];
    for (int column = 0; column < COLUMNS; column++)
        if (can_play(leaf->board, column))
            leaf->children[leaf->child_count++] = (Node){.board = played(leaf->board, column),
                                                         .parent = leaf,
                                                         .column = column,
                                                         .prior = policy[column]};
    search->node_count += (size_t)leaf->child_count;
    back_up(leaf, value);
    return true;
}

static bool search_one_batch(Search *search, int simulations) {
    Node *leaves[BATCH];
    size_t count = 0;
    boardeval_request_clear_positions(search->request);
    while (count < BATCH && search->nodes->visits < simulations) {
        Node *leaf = search->nodes;
        while (leaf->child_count)
            leaf = most_urgent_child(leaf);
        if (leaf->waiting)
            break; /* even with its virtual loss, so the tree has nothing else to ask yet */
        add_virtual_loss(leaf);
        if (is_over(leaf->board))
            back_up(leaf, mover_has_lost(leaf->board) ? -1 : 0);
        else
            ask_about(search, leaves[count++] = leaf);
    }
    if (count == 0)
        return true;

    BoardevalError error;
    BoardevalReply *reply = boardeval_evaluate(search->client, search->request, &error);
    bool ok = reply != NULL;
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    for (size_t i = 0; ok && i < count; i++)
        ok = expand(search, leaves[i], boardeval_reply_result(reply, i));
    boardeval_reply_destroy(reply);
    search->requests++;
    search->evaluations += (int)count;
    return ok;
}

/* With no name, it takes the first. */
static const BoardevalValue *find_model(const BoardevalValue *models, const char *name) {
    for (size_t i = 0; i < boardeval_length(models); i++) {
        const char *served = boardeval_string(boardeval_field(boardeval_item(models, i), "name"));
        if (!name || (served && strcmp(served, name) == 0))
            return boardeval_item(models, i);
    }
    return NULL;
}

static bool choose_model(Search *search, const char *name) {
    BoardevalError error;
    BoardevalReply *reply = boardeval_call(search->client, "GET", "/models", &error);
    const BoardevalValue *model = find_model(boardeval_field(boardeval_reply_body(reply), "models"), name);
    const BoardevalValue *input = boardeval_item(boardeval_field(model, "inputs"), 0);
    int64_t shape[3];
    bool ok = boardeval_integers(boardeval_field(input, "shape"), shape, 3) == 3 && shape[0] >= 2 &&
              shape[0] <= PLANES && shape[1] == ROWS && shape[2] == COLUMNS;
    if (ok) {
        search->planes = (size_t)shape[0];
        boardeval_set_string(boardeval_request_options(search->request), "model",
                             boardeval_string(boardeval_field(model, "name")));
    } else {
        fprintf(stderr, "%s\n",
                !reply  ? error.message
                : model ? "the network must take 2x6x7 or 3x6x7; name one that does"
                        : "the server has no such model; /models lists those that it has");
    }
    boardeval_reply_destroy(reply);
    return ok;
}

static void report(const Search *search) {
    const Node *root = search->nodes;
    const Node *best = root->children;
    for (const Node *child = root->children; child < root->children + root->child_count; child++) {
        printf("column %d: prior %.4f, %d visits, value %+.3f\n", child->column, child->prior, child->visits,
               child->visits ? child->total / child->visits : 0);
        if (child->visits > best->visits || (child->visits == best->visits && child->prior > best->prior))
            best = child;
    }
    printf("%d positions in %d requests\nbest: %d\n", search->evaluations, search->requests, best->column);
}

static bool read_moves(const char *moves, Board *board) {
    for (; *moves; moves++) {
        int column = *moves - '0';
        if (column < 0 || column >= COLUMNS || !can_play(*board, column) || is_over(*board))
            return false;
        *board = played(*board, column);
    }
    return !is_over(*board);
}

int main(int argc, char **argv) {
    Board board = {0};
    long simulations = argc > 3 ? strtol(argv[3], NULL, 10) : DEFAULT_SIMULATIONS;
    if (argc < 2 || simulations < 1 || simulations > MAX_SIMULATIONS ||
        (argc > 2 && !read_moves(argv[2], &board))) {
        fprintf(stderr, "usage: mcts URL [MOVES [SIMULATIONS [MODEL]]]\n"
                        "MOVES are the columns played so far, from 0 to 6, in a game that is not over.\n");
        return 2;
    }
    BoardevalError error = {.message = "out of memory"};
    Search search = {.nodes = calloc((size_t)simulations * COLUMNS + 1, sizeof(Node)),
                     .node_count = 1,
                     .client = boardeval_client_create(argv[1], &error),
                     .request = boardeval_request_create()};
    bool ok = search.nodes && search.client;
    if (ok)
        search.nodes->board = board;
    else
        fprintf(stderr, "%s\n", error.message);
    ok = ok && choose_model(&search, argc > 4 ? argv[4] : NULL);
    while (ok && search.nodes->visits < simulations)
        ok = search_one_batch(&search, (int)simulations);
    if (ok)
        report(&search);
    boardeval_request_destroy(search.request);
    boardeval_client_destroy(search.client);
    free(search.nodes);
    return !ok;
}
