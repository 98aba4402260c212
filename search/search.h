/* Monte Carlo tree search for any game of two players, guided by a network.
 *
 * A search never waits. Its owner calls search_gather to add leaves to a job, has the evaluator compute
 * that, and calls search_absorb, until it is finished. So one thread can advance many searches, and they
 * can share a job. search_run is that loop for one. A search belongs to one thread at a time.
 *
 * With the same options and the same answers from the network, it gives the same result. */
#pragma once

#include "evaluator/evaluator.h"
#include "search/network.h"
#include "search/ranking.h"

typedef enum { METHOD_PUCT, METHOD_GUMBEL } SearchMethod;

/* Past this a node's counts could overflow. */
enum { SEARCH_MAX_VISITS = 1000000000 };

typedef struct {
    SearchMethod method;
    /* It is finished at whichever comes first, or once it has solved the position, or when the tree's memory
     * is full. The root is always evaluated, and that is the first visit. */
    int64_t visits;      /* new ones, beside any that a kept tree has; 0 is no limit */
    int64_t deadline_ns; /* or 0 */
    int64_t most_visits; /* a bound that is no goal, and that Gumbel search does not plan for; or 0 */
    double temperature;  /* for choosing the move; 0 takes the best */
    /* The share of Dirichlet noise in the root's priors. Gumbel search has noise of its own instead, which
     * this or a temperature turns on. */
    double noise;
    uint64_t seed;
    /* The most leaves of one gather; 0 suits the model's device. Fewer make each visit count for more. */
    int max_leaves;
    bool turns_leaves; /* evaluates each leaf under a random symmetry */
    /* Searches a root that the rules call drawn, if it has moves. In chess such a draw must be claimed. */
    bool plays_on;
    bool counts_as_it_stands; /* a game that stops; see Rules.ending_as_it_stands */
} SearchOptions;

/* All of it is borrowed until the search starts again or is destroyed. */
typedef struct {
    const State *state;
    MoveList allowed;     /* some of the legal moves; with no `moves`, all of them */
    const Input *tensors; /* the inputs that no encoder writes, the same for every leaf; or NULL */
} SearchRoot;

typedef struct Search Search;

/* For a model that is accepted, to which it takes a reference. `memory` may be NULL for no limit, and must
 * outlive the search. Returns NULL without memory. */
Search *search_create(Model *model, TreeMemory *memory);
void search_destroy(Search *search);

/* Starts on a position. It keeps the tree if search_advance has led there. */
bool search_start(Search *search, const SearchRoot *root, const SearchOptions *options, Error *error);

/* Keeps the part of the tree that follows a move, for the next start. Call it for each move, in turn, between
 * the last root and the next. A start with no advance before it begins a new tree. */
void search_advance(Search *search, Move move);

/* Frees the tree, and so undoes any advance. */
void search_drop_tree(Search *search);

/* Holds the gathers until the next start to at most that many leaves, as a deadline draws near. */
void search_limit_leaves(Search *search, int64_t most);

/* For a search that is not finished. The job must be for the search's model and its heads. Visits that the
 * rules decide need no network, so it may add no query at all. After a failure here, in search_absorb or of
 * the job, the search can only be started again or destroyed. */
bool search_gather(Search *search, Job *job, Error *error);

/* For the job of the last gather, once that has succeeded. */
bool search_absorb(Search *search, const Job *job, Error *error);

/* Makes it finished as soon as it has a move. */
void search_stop(Search *search);

/* Never between a gather and its absorb. */
bool search_is_finished(const Search *search);

/* For one that is finished. False if it was stopped, or reached `most_visits`, or ran out of memory. */
bool search_has_met_its_goal(const Search *search);

/* Since the start, those in flight included. */
int64_t search_visits(const Search *search);

/* Gathers, evaluates and absorbs until it is finished. */
bool search_run(Search *search, Evaluator *evaluator, Error *error);

typedef struct {
    Ending terminal; /* if the game is over, and so there are no candidates */
    Ending proven;
    Sample mean;    /* of the best move, for the side to move */
    int64_t visits; /* since the start */
    int64_t tree_bytes;
    const Candidate *candidates; /* best first; they last until the search next changes */
    int candidate_count;
    int chosen; /* the candidate to play, by the temperature */
} SearchResult;

/* Whether there is a result yet. There is after the first absorb, and whenever it is finished. */
bool search_has_result(const Search *search);

/* The result so far. Asking for it changes nothing that follows. Never between a gather and its absorb. */
SearchResult search_result(Search *search);

/* The chances of a win, a draw and a loss. */
void sample_to_wdl(Sample sample, float wdl[3]);
