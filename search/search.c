#include "search/search.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/random.h"
#include "evaluator/answer.h"
#include "evaluator/placement.h"
#include "games/line.h"
#include "search/puct.h"
#include "search/sampling.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum {
    CPU_LEAVES = 32,
    GPU_LEAVES = 256,
    /* Leaves that are chosen together know nothing of each other, so they stay a small share of the tree. */
    VISITS_PER_LEAF = 8,
    /* Bounds a gather's visits that need no network, so that it returns promptly. */
    MOST_VISITS_IN_A_GATHER = 1024,
    /* What Gumbel search plans for when only the clock limits it. */
    ASSUMED_VISITS = 800,
};

/* The parameters of the root's Dirichlet noise sum to this, as they about did in AlphaZero's games. */
static const float noise_concentration = 10;

struct Search {
    Model *model;
    const Game *game;
    Preferences preferences;
    Tree tree;
    bool tree_is_for_next_root;
    Line line; /* the states of one descent */

    SearchRoot root;
    SearchOptions options;
    uint64_t random_state, choice_seed;
    int64_t visits; /* since the start, those in flight included */
    bool root_is_prepared, is_stopped;

    Node *leaves[GPU_LEAVES]; /* in flight */
    int leaf_count;
    int64_t leaf_limit;
    int64_t first_query; /* theirs in the job */

    /* Each has room for the most moves of the game. */
    Move *moves;
    float *logits, *priors, *root_priors;
    Candidate *candidates;
    Gumbel gumbel;
};

Search *search_create(Model *model, TreeMemory *memory) {
    Search *search = calloc(1, sizeof *search);
    if (!search)
        return NULL;
    search->model = model_retain(model);
    search->game = model->board->game;
    search->preferences = network_preferences(model);
    search->tree.memory = memory;
    search->line.game = search->game;

    size_t room = (size_t)search->game->max_moves;
    search->moves = malloc(room * sizeof *search->moves);
    search->logits = malloc(room * sizeof *search->logits);
    search->priors = malloc(room * sizeof *search->priors);
    search->root_priors = malloc(room * sizeof *search->root_priors);
    search->candidates = malloc(room * sizeof *search->candidates);
    search->gumbel.moves = malloc(room * sizeof *search->gumbel.moves);
    if (!search->moves || !search->logits || !search->priors || !search->root_priors || !search->candidates ||
        !search->gumbel.moves) {
        search_destroy(search);
        return NULL;
    }
    return search;
}

void search_destroy(Search *search) {
    if (!search)
        return;
    tree_clear(&search->tree);
    line_clear(&search->line);
    free(search->moves);
    free(search->logits);
    free(search->priors);
    free(search->root_priors);
    free(search->candidates);
    free(search->gumbel.moves);
    model_release(search->model);
    free(search);
}

/* Lists the state's moves in `search->moves`. */
static Ending examine(Search *search, const State *state, int *move_count) {
    Stopped stopped = search->options.counts_as_it_stands ? STOPPED_COUNTS : STOPPED_PLAYS_ON;
    return game_examine(state, stopped, search->moves, move_count);
}

/* For a node whose game has ended. */
static void note_final_score(Node *node, const State *state) {
    if (state->game->rules->final_score)
        node->mean_score = state->game->rules->final_score(state);
}

static bool create_root(Search *search, Error *error) {
    MoveList moves = {search->moves, 0};
    Ending ending = examine(search, search->root.state, &moves.count);
    if (search->options.plays_on && moves.count > 0)
        ending = ENDING_NONE;
    if (search->root.allowed.moves)
        moves = search->root.allowed;
    if (ending == ENDING_NONE && moves.count == 0)
        return error_set(error, ERROR_BAD_VALUE, "no move is allowed, so there is nothing to search");
    if (!tree_add_node(&search->tree, NULL, NULL, search->root.state->mover, moves.moves, moves.count,
                       ending))
        return error_no_memory(error);
    if (ending != ENDING_NONE)
        note_final_score(search->tree.root, search->root.state);
    return true;
}

/* Adds the child along an edge, whose state is the last of the line. */
static Node *add_child(Search *search, Node *parent, TreeEdge *edge, Ending ending, int move_count) {
    Node *child = tree_add_node(&search->tree, parent, edge, search->line.last->mover, search->moves,
                                move_count, ending);
    if (child && ending != ENDING_NONE) {
        note_final_score(child, search->line.last);
        tree_propagate_bounds(child);
    }
    return child;
}

/* So that a win in one is never missed, however unlikely the network finds it. */
static bool find_immediate_endings(Search *search, Error *error) {
    Node *root = search->tree.root;
    for (int i = 0; i < root->edge_count; i++) {
        TreeEdge *edge = &root->edges[i];
        if (edge->child)
            continue;
        line_start_from(&search->line, search->root.state);
        if (!line_play(&search->line, edge->move, error))
            return false;
        int move_count = 0;
        Ending ending = examine(search, search->line.last, &move_count);
        if (ending != ENDING_NONE && !add_child(search, root, edge, ending, move_count))
            return error_no_memory(error);
    }
    return true;
}

static void set_root_priors(Search *search) {
    const Node *root = search->tree.root;
    float share = (float)search->options.noise;
    if (share > 0)
        sample_dirichlet(&search->random_state, noise_concentration / (float)root->edge_count,
                         root->edge_count, search->root_priors);
    for (int i = 0; i < root->edge_count; i++) {
        float noise = share > 0 ? search->root_priors[i] : 0;
        search->root_priors[i] = (1 - share) * root->edges[i].prior + share * noise;
    }
}

/* For a root that has its priors. A single visit is the bare policy, and looks no further. */
static bool prepare_root(Search *search, Error *error) {
    const SearchOptions *options = &search->options;
    if (options->visits != 1 && !find_immediate_endings(search, error))
        return false;
    if (options->method == METHOD_GUMBEL) {
        bool has_noise = options->noise > 0 || options->temperature > 0;
        int64_t budget = options->visits > 0 ? options->visits - search->visits : ASSUMED_VISITS;
        gumbel_start(&search->gumbel, search->tree.root, budget, has_noise ? &search->random_state : NULL);
    } else {
        set_root_priors(search);
    }
    search->root_is_prepared = true;
    return true;
}

static bool can_keep_tree(const Search *search) {
    const Node *root = search->tree.root;
    if (!search->tree_is_for_next_root || !root || !root->has_priors || root->in_flight > 0)
        return false;
    return !search->root.allowed.moves && search->options.visits != 1 && root->visits < SEARCH_MAX_VISITS;
}

bool search_start(Search *search, const SearchRoot *root, const SearchOptions *options, Error *error) {
    assert(root->state->game == search->game);
    search->root = *root;
    search->options = *options;
    if (options->max_leaves == 0)
        search->options.max_leaves = placement_is_on_gpu(search->model) ? GPU_LEAVES : CPU_LEAVES;
    search->random_state = options->seed;
    search->choice_seed = random_bits(&search->random_state);
    search->visits = 0;
    search->leaf_count = 0;
    search->leaf_limit = COUNT_OF(search->leaves);
    search->root_is_prepared = false;
    search->is_stopped = false;

    bool keeps_tree = can_keep_tree(search);
    search->tree_is_for_next_root = false;
    if (keeps_tree)
        return prepare_root(search, error);
    tree_clear(&search->tree);
    return create_root(search, error);
}

void search_advance(Search *search, Move move) {
    tree_advance(&search->tree, move);
    search->tree_is_for_next_root = true;
}

void search_drop_tree(Search *search) {
    tree_clear(&search->tree);
}

void search_limit_leaves(Search *search, int64_t most) {
    assert(most > 0);
    search->leaf_limit = min_i64(most, COUNT_OF(search->leaves));
}

void search_stop(Search *search) {
    search->is_stopped = true;
}

bool search_has_result(const Search *search) {
    return search->root_is_prepared || search->tree.root->edge_count == 0;
}

static bool has_made_its_visits(const Search *search) {
    int64_t most = search->options.visits > 0 ? search->options.visits : SEARCH_MAX_VISITS;
    return search->visits >= min_i64(most, SEARCH_MAX_VISITS);
}

static bool is_at_most_visits(const Search *search) {
    return search->options.most_visits > 0 && search->visits >= search->options.most_visits;
}

int64_t search_visits(const Search *search) {
    return search->visits;
}

bool search_has_met_its_goal(const Search *search) {
    int64_t deadline_ns = search->options.deadline_ns;
    return node_is_solved(search->tree.root) || has_made_its_visits(search) ||
           (deadline_ns && clock_now_ns() >= deadline_ns);
}

bool search_is_finished(const Search *search) {
    assert(search->leaf_count == 0);
    if (!search_has_result(search))
        return false;
    return search->is_stopped || is_at_most_visits(search) || tree_is_full(&search->tree) ||
           search_has_met_its_goal(search);
}

/* The leaf's state is the last of the line. */
static bool ask_network(Search *search, Node *leaf, Job *job, Error *error) {
    for (int i = 0; i < leaf->edge_count; i++)
        search->moves[i] = leaf->edges[i].move;
    Query query = {.state = search->line.last, .allowed = {search->moves, leaf->edge_count}};
    if (search->options.turns_leaves)
        query.symmetry =
            (Symmetry)(random_bits(&search->random_state) % (uint64_t)search->game->symmetry_count);
    if (search->root.tensors) {
        query.input = input_copy_record(search->model->graph, search->root.tensors);
        if (!query.input)
            return error_no_memory(error);
    }
    if (!job_add(job, &query, error))
        return false;
    tree_start_visit(leaf);
    search->leaves[search->leaf_count++] = leaf;
    return true;
}

typedef enum { VISIT_MADE, VISIT_BLOCKED, VISIT_FAILED } Visit;

/* Goes down from one of the root's edges to a new leaf, or to a node that is solved. */
static Visit descend(Search *search, TreeEdge *edge, Job *job, Error *error) {
    Node *node = search->tree.root;
    line_start_from(&search->line, search->root.state);
    while (true) {
        if (edge->child && node_is_solved(edge->child)) {
            tree_back_up(edge->child, node_mean(edge->child));
            return VISIT_MADE;
        }
        if (!line_play(&search->line, edge->move, error))
            return VISIT_FAILED;
        if (!edge->child)
            break;
        node = edge->child;
        edge = puct_select(node, NULL, search->preferences);
        if (!edge)
            return VISIT_BLOCKED;
    }

    int move_count = 0;
    Ending ending = examine(search, search->line.last, &move_count);
    Node *leaf = add_child(search, node, edge, ending, move_count);
    if (!leaf) {
        (void)error_no_memory(error);
        return VISIT_FAILED;
    }
    if (ending != ENDING_NONE)
        tree_back_up(leaf, node_mean(leaf));
    else if (!ask_network(search, leaf, job, error))
        return VISIT_FAILED;
    return VISIT_MADE;
}

static Visit visit(Search *search, Job *job, Error *error) {
    Node *root = search->tree.root;
    bool is_gumbel = search->options.method == METHOD_GUMBEL;
    TreeEdge *edge = NULL;
    if (is_gumbel)
        edge = gumbel_select(&search->gumbel, root);
    else
        edge = puct_select(root, search->root_priors, search->preferences);
    if (!edge)
        return VISIT_BLOCKED;
    Visit outcome = descend(search, edge, job, error);
    if (is_gumbel && outcome == VISIT_MADE)
        gumbel_note_visit(&search->gumbel, root, edge);
    return outcome;
}

static int64_t leaves_to_gather(const Search *search) {
    int64_t most = min_i64(search->options.max_leaves, search->leaf_limit);
    /* Halving has settled which of the root's moves get visits, so there is little to lose by not waiting. */
    int64_t least = search->options.method == METHOD_GUMBEL ? VISITS_PER_LEAF : 1;
    return min_i64(max_i64(search->tree.root->visits / VISITS_PER_LEAF, least), most);
}

bool search_gather(Search *search, Job *job, Error *error) {
    assert(search->leaf_count == 0 && job->model == search->model);
    Node *root = search->tree.root;
    search->first_query = job->query_count;
    if (!root->has_priors) {
        search->visits++;
        line_start_from(&search->line, search->root.state);
        return ask_network(search, root, job, error);
    }

    int64_t leaves = leaves_to_gather(search);
    for (int i = 0; i < MOST_VISITS_IN_A_GATHER && search->leaf_count < leaves; i++) {
        if (node_is_solved(root) || has_made_its_visits(search) || is_at_most_visits(search))
            break;
        Visit outcome = visit(search, job, error);
        if (outcome == VISIT_FAILED)
            return false;
        if (outcome == VISIT_BLOCKED)
            break;
        search->visits++;
    }
    return true;
}

static bool absorb_leaf(Search *search, Node *leaf, const Answer *answer, Error *error) {
    if (!answer_check(answer, error))
        return false;
    if (!answer_policy(answer, 1, search->logits, search->priors, error))
        return false;
    Sample sample;
    if (!network_sample(search->model, answer, &sample, error))
        return false;
    for (int i = 0; i < leaf->edge_count; i++)
        leaf->edges[i].prior = search->priors[i];
    leaf->has_priors = true;
    leaf->network_value = sample.value;
    tree_cancel_visit(leaf);
    tree_back_up(leaf, sample);
    return true;
}

bool search_absorb(Search *search, const Job *job, Error *error) {
    for (int i = 0; i < search->leaf_count; i++) {
        Answer answer = job_answer(job, search->first_query + i);
        if (!absorb_leaf(search, search->leaves[i], &answer, error))
            return false;
    }
    search->leaf_count = 0;
    if (!search->root_is_prepared)
        return prepare_root(search, error);
    return true;
}

static bool step(Search *search, Evaluator *evaluator, Job *job, Error *error) {
    job_reset(job);
    if (!search_gather(search, job, error))
        return false;
    if (!evaluator_run(evaluator, job, (JobOptions){.priority = PRIORITY_SEARCH, .sender = search}, error))
        return false;
    return search_absorb(search, job, error);
}

bool search_run(Search *search, Evaluator *evaluator, Error *error) {
    Job *job = job_create(search->model, roles_head_results(&search->model->roles));
    if (!job)
        return error_no_memory(error);
    bool ok = true;
    while (ok && !search_is_finished(search))
        ok = step(search, evaluator, job, error);
    job_destroy(job);
    return ok;
}

SearchResult search_result(Search *search) {
    assert(search_has_result(search) && search->leaf_count == 0);
    const Node *root = search->tree.root;
    SearchResult result = {.proven = proven_ending(root->bounds),
                           .mean = node_mean(root),
                           .visits = search->visits,
                           .tree_bytes = search->tree.bytes,
                           .candidates = search->candidates,
                           .candidate_count = root->edge_count};
    if (root->edge_count == 0) {
        result.terminal = result.proven;
        return result;
    }

    bool is_gumbel = search->options.method == METHOD_GUMBEL;
    rank_candidates(root, is_gumbel ? &search->gumbel : NULL, search->candidates, search->logits);
    if (!node_is_solved(root))
        result.mean = search->candidates[0].mean;
    /* Gumbel's noise has already made the best candidate a draw from the improved policy. */
    if (!is_gumbel) {
        uint64_t random_state = search->choice_seed;
        result.chosen =
            draw_candidate(search->candidates, root->edge_count, search->options.temperature, &random_state);
    }
    return result;
}

void sample_to_wdl(Sample sample, float wdl[3]) {
    float draw = fmaxf(fminf(sample.draw_chance, 1 - fabsf(sample.value)), 0);
    wdl[0] = fmaxf((1 - draw + sample.value) / 2, 0);
    wdl[1] = draw;
    wdl[2] = fmaxf((1 - draw - sample.value) / 2, 0);
}
