/* The tower kernels against plain loops, on every tile that can take each case. ONLY_TILE may name one. */
#include "base/integers.h"
#include "model/backends/cuda/gpu/modules.h"
#include "tests/gpu/device_fixture.h"
#include "tests/gpu/tower_trial.h"

#include <math.h>

static void open_with_towers(void) {
    open_device();
    MUST(modules_load(context, EXPERIMENT_tower, error));
}

TestSuite(gpu_tower, .init = open_with_towers, .fini = close_device);
/* Short enough for compute-sanitizer. */
TestSuite(gpu_tower_brief, .init = open_with_towers, .fini = close_device);

static const Activation linear = {ACTIVATION_NONE, 0, 0};
static const Activation relu = {ACTIVATION_CLAMP, 0, INFINITY};
static const Activation sigmoid = {ACTIVATION_SIGMOID, 0, 0};

typedef struct Case Case;
struct Case {
    void (*build)(Trial *trial, const Case *c);
    NumberKind kind;
    int positions, rows, columns, planes, channels;
    Activation activation;
    TensorForm form; /* of the input; the others follow in turn */
};

static TensorForm form_in_turn(int turn) {
    return (TensorForm)(turn % TENSOR_FORM_COUNT);
}

static TensorForm form_after(TensorForm form) {
    return form_in_turn((int)form + 1);
}

static int load_input(Trial *trial, int channels, TensorForm form) {
    int value = draft_input(&trial->draft, channels);
    trial_load(trial, value, form);
    return value;
}

static int add_stem(Trial *trial, const Case *c, int radius) {
    int planes = load_input(trial, c->planes, c->form);
    return draft_conv(&trial->draft, (DraftOperands){planes, NO_VALUE, c->activation}, c->channels, radius);
}

static void build_stem(Trial *trial, const Case *c) {
    trial_store(trial, add_stem(trial, c, 1), form_after(c->form));
}

/* AlphaZero's. */
static void build_residual(Trial *trial, const Case *c) {
    Draft *draft = &trial->draft;
    int trunk = add_stem(trial, c, 1);
    int branch = draft_conv(draft, (DraftOperands){trunk, NO_VALUE, c->activation}, c->channels, 1);
    trunk = draft_conv(draft, (DraftOperands){branch, trunk, c->activation}, c->channels, 1);
    trial_store(trial, trunk, form_after(c->form));
}

/* KataGo's, with a 5x5 first layer, a narrower branch, and a trunk that comes from outside and leaves midway.
 */
static void build_pre_activation(Trial *trial, const Case *c) {
    Draft *draft = &trial->draft;
    int planes = load_input(trial, c->planes, c->form);
    int trunk = load_input(trial, c->channels, form_after(c->form));
    trunk = draft_conv(draft, (DraftOperands){planes, trunk, linear}, c->channels, 2);
    trial_store(trial, trunk, c->form);
    int branch = draft_affine(draft, (DraftOperands){trunk, NO_VALUE, c->activation});
    branch = draft_conv(draft, (DraftOperands){branch, NO_VALUE, c->activation}, c->channels / 2 + 1, 1);
    trunk = draft_conv(draft, (DraftOperands){branch, trunk, linear}, c->channels, 1);
    trial_store(trial, draft_affine(draft, (DraftOperands){trunk, NO_VALUE, c->activation}),
                form_after(c->form));
}

/* A KataGo export's bias for each position, and its mask. */
static void build_masked(Trial *trial, const Case *c) {
    Draft *draft = &trial->draft;
    int term = draft_input(draft, c->channels);
    TowerTransfer tensor = trial_tensor(trial, term, c->form);
    int trunk = draft_biased(draft, (DraftOperands){add_stem(trial, c, 1), NO_VALUE, linear}, term, tensor);
    int branch = draft_conv(draft, (DraftOperands){trunk, NO_VALUE, linear}, c->channels, 1);
    trial_store(trial, draft_masked(draft, (DraftOperands){branch, trunk, c->activation}, term, tensor),
                c->form);
}

/* A layer that is its own residual, inside 1x1 layers that keep a third value live. */
static void build_nested(Trial *trial, const Case *c) {
    Draft *draft = &trial->draft;
    int outer = add_stem(trial, c, 0);
    int inner = draft_conv(draft, (DraftOperands){outer, NO_VALUE, c->activation}, c->channels, 0);
    inner = draft_conv(draft, (DraftOperands){inner, inner, c->activation}, c->channels, 1);
    int branch = draft_conv(draft, (DraftOperands){inner, NO_VALUE, linear}, c->channels, 0);
    inner = draft_affine(draft, (DraftOperands){branch, inner, linear});
    trial_store(trial, draft_affine(draft, (DraftOperands){inner, outer, c->activation}),
                form_after(c->form));
}

/* lc0's block, which also shifts, and then the usual one. Clamps and a board of 2^n cells keep them exact. */
static void build_gated(Trial *trial, const Case *c) {
    Draft *draft = &trial->draft;
    Activation gate = c->kind == NUMBERS_WHOLE ? (Activation){ACTIVATION_CLAMP, -1, 2} : sigmoid;
    TowerGates shifting = {.hidden = c->channels / 8 + 1, .has_shift = true, .squeeze = relu, .gate = gate};
    TowerGates plain = {.hidden = 3, .squeeze = c->activation, .excite = gate};
    int trunk = add_stem(trial, c, 1);
    int branch = draft_conv(draft, (DraftOperands){trunk, NO_VALUE, linear}, c->channels, 1);
    trunk = draft_squeeze_excite(draft, (DraftOperands){branch, trunk, c->activation}, shifting);
    trial_store(trial, trunk, c->form);
    if (c->kind == NUMBERS_REAL)
        trial_store(trial, draft_squeeze_excite(draft, (DraftOperands){trunk, NO_VALUE, linear}, plain),
                    form_after(c->form));
}

static bool is_wanted(const TowerTile *tile) {
    const char *only = getenv("ONLY_TILE");
    return !only || strcmp(only, cuda_kernels[tile->kernel].name) == 0;
}

/* A shorter ring is what a GPU with less shared memory would get. */
static void check_with_stages(const Trial *trial, TowerLaunch launch, int stages) {
    launch.params.ring_stages = (int32_t)min_i64(launch.params.ring_stages, stages);
    launch.shared_bytes = tower_layout(&launch.params).end;
    trial_check(trial, &launch);
}

/* Each tile gets as many boards in a block as leave the last block short. Returns how many tiles ran. */
static int check_tiles(const Trial *trial) {
    static int turn;
    const TowerParams *params = &trial->draft.tower.params;
    int ran = 0;
    for (const TowerTile *tile = tower_tiles; tile < tower_tiles + TOWER_TILE_COUNT; tile++) {
        TowerLaunch launch;
        int boards = params->positions / 2 + 1;
        while (boards > 0 && !tower_fit(params, tile, boards, context->max_shared_bytes, &launch))
            boards--;
        turn++;
        if (boards == 0 || !is_wanted(tile))
            continue;
        check_with_stages(trial, launch, TOWER_MIN_STAGES + turn % (TOWER_MAX_STAGES - TOWER_MIN_STAGES + 1));
        ran++;
    }
    return ran;
}

static int check(const Case *c) {
    static Trial trial;
    trial = (Trial){.draft = {.tower.params = {.board_rows = c->rows,
                                               .board_columns = c->columns,
                                               .width = (int32_t)round_up(c->channels, TOWER_WIDTH_MULTIPLE),
                                               .positions = c->positions},
                              .kind = c->kind,
                              .seed = (uint64_t)c->rows * 1000 + (uint64_t)c->channels}};
    c->build(&trial, c);
    trial_upload(&trial);
    int ran = check_tiles(&trial);
    trial_clear(&trial);
    return ran;
}

static void check_all(const Case *cases, int count) {
    int ran = 0;
    for (int i = 0; i < count; i++)
        ran += check(&cases[i]);
    cr_assert(ran > 0, "no tile ran");
}

Test(gpu_tower, boards_from_1x2_to_25x25) {
    Case cases[25];
    for (int side = 1; side <= COUNT_OF(cases); side++) {
        int columns = side % 5 == 1 ? side + 1 : side;
        int channels = side % 4 == 0 ? 33 : 1 + side;
        cases[side - 1] =
            (Case){build_stem, NUMBERS_WHOLE, 1 + 40 / side / side, side, columns, side % 18 + 1,
                   channels,   relu,          form_in_turn(side)};
    }
    check_all(cases, COUNT_OF(cases));
}

/* A row of cells makes any number of rows, and only the middle line of each window finds a cell. */
Test(gpu_tower, rows_that_straddle_each_tile) {
    static const int rows[] = {15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 95, 96, 97};
    Case cases[COUNT_OF(rows)];
    for (int i = 0; i < COUNT_OF(rows); i++) {
        int height = i % 2 ? rows[i] : 1;
        cases[i] =
            (Case){build_stem, NUMBERS_WHOLE, 1, height, rows[i] / height, 8, 64, linear, form_in_turn(i)};
    }
    check_all(cases, COUNT_OF(cases));
}

Test(gpu_tower, every_kind_of_block_exactly) {
    const Case cases[] = {
        {build_residual, NUMBERS_WHOLE, 5, 3, 4, 17, 31, relu, LIES_AS_PLANES_F32},
        {build_residual, NUMBERS_WHOLE, 3, 2, 5, 112, 64, relu, LIES_AS_CELLS_F16},
        {build_pre_activation, NUMBERS_WHOLE, 3, 5, 6, 22, 40, relu, LIES_AS_CELLS_F32},
        {build_pre_activation, NUMBERS_WHOLE, 1, 3, 3, 8, 96, relu, LIES_AS_CELLS_F16},
        {build_masked, NUMBERS_WHOLE, 3, 3, 5, 4, 40, relu, LIES_AS_CELLS_F16},
        {build_masked, NUMBERS_WHOLE, 3, 3, 5, 4, 13, linear, LIES_AS_PLANES_F32},
        {build_nested, NUMBERS_WHOLE, 3, 6, 7, 70, 50, relu, LIES_AS_CELLS_F16},
        {build_gated, NUMBERS_WHOLE, 7, 4, 4, 5, 57, relu, LIES_AS_PLANES_F32},
    };
    check_all(cases, COUNT_OF(cases));
}

Test(gpu_tower, every_activation_in_real_numbers) {
    static void (*const builders[])(Trial *, const Case *) = {build_gated, build_residual,
                                                              build_pre_activation};
    Case cases[ACTIVATION_COUNT];
    for (int kind = 0; kind < ACTIVATION_COUNT; kind++)
        cases[kind] = (Case){builders[kind % COUNT_OF(builders)],
                             NUMBERS_REAL,
                             3,
                             3,
                             2 + kind % 2,
                             3,
                             kind % 6 ? 8 + kind : 40,
                             {(ActivationKind)kind, 0.25F, 0.75F},
                             form_in_turn(kind)};
    check_all(cases, COUNT_OF(cases));
}

/* They fill a block's warps, or its shared memory. One that a GPU has no room for is left out. */
Test(gpu_tower, the_largest_blocks) {
    const Case cases[] = {
        {build_stem, NUMBERS_WHOLE, 1, 19, 19, 17, 96, relu, LIES_AS_PLANES_F32},
        {build_stem, NUMBERS_WHOLE, 1, 16, 16, 8, 128, relu, LIES_AS_CELLS_F16},
        {build_stem, NUMBERS_WHOLE, 3, 8, 8, 3, 256, relu, LIES_AS_CELLS_F32},
        {build_stem, NUMBERS_WHOLE, 1, 5, 5, 3, 500, relu, LIES_AS_CELLS_F32},
        {build_stem, NUMBERS_WHOLE, 61, 2, 2, 3, 64, relu, LIES_AS_CELLS_F16},
    };
    check_all(cases, COUNT_OF(cases));
}

enum { TOO_LARGE_TO_LOAD = 1, NOT_A_NUMBER = 2, TOO_LARGE_A_SUM = 4, TOO_LARGE_TO_SCALE = 6 };

/* Each of those positions goes wrong in its last cell alone, and a clamp follows that would hide it. */
static void build_overflows(Trial *trial, const Case *c) {
    Draft *draft = &trial->draft;
    int64_t board = draft_cells(draft) * c->planes;
    int summed = draft_input(draft, c->planes);
    int scaled = draft_input(draft, c->planes);
    draft->values[summed].numbers[(TOO_LARGE_TO_LOAD + 1) * board - 1] = 1e5F;
    draft->values[summed].numbers[(NOT_A_NUMBER + 1) * board - 1] = NAN;
    for (int64_t i = board - c->planes; i < board; i++) {
        draft->values[summed].numbers[TOO_LARGE_A_SUM * board + i] = -49152;
        draft->values[scaled].numbers[TOO_LARGE_TO_SCALE * board + i] = 49152;
    }

    trial_load(trial, summed, c->form);
    trial_store(trial, draft_conv(draft, (DraftOperands){summed, NO_VALUE, c->activation}, c->channels, 0),
                c->form);
    trial_load(trial, scaled, c->form);
    scaled = draft_affine(draft, (DraftOperands){scaled, NO_VALUE, linear});
    trial_store(trial, draft_affine(draft, (DraftOperands){scaled, NO_VALUE, c->activation}), c->form);
    cr_assert_eq(draft->overflows,
                 1U << TOO_LARGE_TO_LOAD | 1U << NOT_A_NUMBER | 1U << TOO_LARGE_A_SUM |
                     1U << TOO_LARGE_TO_SCALE,
                 "the plain loops overflow in other positions than were meant");
}

Test(gpu_tower_brief, an_overflow_flags_only_its_own_position) {
    check_all(
        &(Case){build_overflows, NUMBERS_WHOLE, 9, 3, 3, 16, 64, {ACTIVATION_CLAMP, 0, 6}, LIES_AS_CELLS_F32},
        1);
}

/* Each has several warps down and across on the small tiles, and reuses every stage and every slot. */
Test(gpu_tower_brief, ragged_blocks_of_several_warps) {
    const Case cases[] = {
        {build_pre_activation, NUMBERS_WHOLE, 3, 5, 7, 3, 33, relu, LIES_AS_PLANES_F32},
        {build_gated, NUMBERS_REAL, 3, 5, 7, 3, 40, {ACTIVATION_MISH, 0, 0}, LIES_AS_CELLS_F16},
    };
    check_all(cases, COUNT_OF(cases));
}
