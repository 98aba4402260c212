/* out = softmax(scores) values, for each head, with the scores of attention_params.h. Its reference is
 * plain_matmul, plain_affine, plain_line and plain_matmul again.
 *
 * A warp takes 16 queries, and their scores never leave its registers. It keeps each query's largest
 * score so far, and rescales what it has summed when a later tile of keys brings a larger one. Both
 * products take FP16 and sum in FP32, and the softmax is FP32. `out` overlaps nothing.
 *
 * blockIdx.x counts tiles of queries, and then heads. */
#pragma once

#include "kernels/cuda/attention_tiles.cuh"
#include "kernels/cuda/ptx.cuh"

/* A HalfFragment is SIDE by SIDE, and a SumFragment half as wide. */
constexpr int SIDE = 16, HALF_SIDE = SIDE / 2, LANES_IN_ROW = 4;
static_assert(ATTENTION_THREADS / CUDA_WARP * SIDE == ATTENTION_TILE, "the warps share a tile's queries");

/* A warp's queries by some columns. A lane has two rows, and in each fragment two columns of them. */
template <int COLUMNS> struct Band {
    static constexpr int FRAGMENTS = COLUMNS / HALF_SIDE, OWN_COLUMNS = 2 * FRAGMENTS;
    SumFragment fragments[FRAGMENTS] = {};

    __device__ __forceinline__ float &at(int own_row, int own_column) {
        return fragments[own_column / 2].of[2 * own_row + own_column % 2];
    }
};

using Scores = Band<ATTENTION_TILE>;

INLINE int first_row_of_warp() {
    return threadIdx.x / CUDA_WARP * SIDE;
}

INLINE int tile_row(int own_row) {
    return first_row_of_warp() + own_row * HALF_SIDE + threadIdx.x % CUDA_WARP / LANES_IN_ROW;
}

INLINE int columns_after_first(int own_column) {
    return own_column / 2 * HALF_SIDE + own_column % 2;
}

INLINE int tile_column(int own_column) {
    return threadIdx.x % LANES_IN_ROW * 2 + columns_after_first(own_column);
}

/* What this lane points to, for a load of the square whose corner is there. */
template <int WIDTH> INLINE const __half *square_at(const SharedTile<WIDTH> &tile, int row, int column) {
    int lane = threadIdx.x % CUDA_WARP;
    return &tile[row + lane % SIDE][column + lane / SIDE * HALF_SIDE];
}

template <typename Combine> INLINE float across_row(float value) {
    value = Combine::of(value, __shfl_xor_sync(ALL_LANES, value, 1));
    return Combine::of(value, __shfl_xor_sync(ALL_LANES, value, 2));
}

INLINE uint32_t pack_halves(float low, float high) {
    __half2 pair = __floats2half2_rn(low, high);
    uint32_t bits;
    memcpy(&bits, &pair, sizeof bits);
    return bits;
}

template <int WIDTH>
INLINE void multiply_keys(Scores &scores, const SharedTile<WIDTH> &queries, const SharedTile<WIDTH> &keys,
                          int key_count) {
#pragma unroll
    for (int depth = 0; depth < WIDTH; depth += SIDE) {
        HalfFragment query = load_fragment(square_at<WIDTH>(queries, first_row_of_warp(), depth));
#pragma unroll
        for (int j = 0; j < ATTENTION_TILE / SIDE; j++) {
            if (j * SIDE >= key_count)
                break;
            HalfFragment key = load_fragment(square_at<WIDTH>(keys, j * SIDE, depth));
            multiply_add(scores.fragments[2 * j], query, key.pairs[0], key.pairs[2]);
            multiply_add(scores.fragments[2 * j + 1], query, key.pairs[1], key.pairs[3]);
        }
    }
}

/* Calls `visit` with each of the lane's scores and its element of a [queries][keys] matrix. Scores past
 * the edges are never used, and get any number. */
template <typename T, typename Visit>
INLINE void visit_scores(Scores &scores, const Rows &rows, int first_key, Visit visit) {
    int own_key = first_key + tile_column(0);
    int keys_left = rows.width - own_key;
    int stride = rows.matrix.column_stride;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const T *own =
            (const T *)rows.matrix.tensor.data + rows.index(min(tile_row(i), rows.count - 1), own_key);
#pragma unroll
        for (int j = 0; j < Scores::OWN_COLUMNS; j++) {
            T element = {};
            if (columns_after_first(j) < keys_left)
                element = own[(int64_t)columns_after_first(j) * stride];
            visit(scores.at(i, j), element);
        }
    }
}

INLINE void finish_scores(Scores &scores, const AttentionParams &p, const AttentionHead *head,
                          int first_query, int first_key) {
#pragma unroll
    for (int i = 0; i < 2 * Scores::OWN_COLUMNS; i++)
        scores.at(i % 2, i / 2) *= p.rule.scale;

#pragma unroll 1
    for (int i = 0; i < ATTENTION_BIASES && p.matrices[ATTENTION_BIAS + i].tensor.data; i++) {
        Rows bias = rows_from(p, head, ATTENTION_BIAS + i, first_query, p.queries, p.keys);
        float scale = p.rule.bias_scales[i];
        if (bias.matrix.tensor.storage == STORAGE_F16)
            visit_scores<__half>(scores, bias, first_key,
                                 [scale](float &score, __half term) { score += scale * __half2float(term); });
        else
            visit_scores<float>(scores, bias, first_key,
                                [scale](float &score, float term) { score += scale * term; });
    }

    if (p.matrices[ATTENTION_MASK].tensor.data) {
        Rows mask = rows_from(p, head, ATTENTION_MASK, first_query, p.queries, p.keys);
        bool fills_zeros = p.rule.fills_zeros;
        float fill = p.rule.fill;
        visit_scores<int64_t>(scores, mask, first_key, [=](float &score, int64_t mark) {
            bool is_zero = mark == 0;
            if (is_zero == fills_zeros)
                score = fill;
        });
    }

    int keys_left = p.keys - first_key - tile_column(0);
#pragma unroll
    for (int i = 0; i < 2 * Scores::OWN_COLUMNS; i++)
        if (columns_after_first(i / 2) >= keys_left)
            scores.at(i % 2, i / 2) = -INFINITY;
}

/* For the keys so far. `totals` are only this lane's part. */
template <int WIDTH> struct Mixture {
    Band<WIDTH> sums;
    float largest[2] = {-INFINITY, -INFINITY};
    float totals[2] = {0, 0};
};

/* Turns the scores into weights, relative to the largest so far. */
template <int WIDTH> INLINE void weigh_scores(Scores &scores, Mixture<WIDTH> &mixture) {
#pragma unroll
    for (int i = 0; i < 2; i++) {
        float largest = mixture.largest[i];
#pragma unroll
        for (int j = 0; j < Scores::OWN_COLUMNS; j++)
            largest = fmaxf(largest, scores.at(i, j));
        largest = across_row<Largest>(largest);

        /* While every key is hidden, subtracting the largest would give NaNs. */
        float origin = largest == -INFINITY ? 0 : largest;
        float shrinkage = __expf(mixture.largest[i] - origin);
        mixture.largest[i] = largest;
        mixture.totals[i] *= shrinkage;
#pragma unroll
        for (int j = 0; j < Band<WIDTH>::OWN_COLUMNS; j++)
            mixture.sums.at(i, j) *= shrinkage;

#pragma unroll
        for (int j = 0; j < Scores::OWN_COLUMNS; j++) {
            scores.at(i, j) = __expf(scores.at(i, j) - origin);
            mixture.totals[i] += scores.at(i, j);
        }
    }
}

/* Two fragments of sums hold, lane for lane, just what one of halves needs. */
template <int WIDTH>
INLINE void mix_values(Band<WIDTH> &sums, const Scores &weights, const SharedTile<WIDTH> &values,
                       int key_count) {
#pragma unroll
    for (int j = 0; j < ATTENTION_TILE / SIDE; j++) {
        if (j * SIDE >= key_count)
            break;
        const float *left = weights.fragments[2 * j].of;
        const float *right = weights.fragments[2 * j + 1].of;
        HalfFragment shares = {{pack_halves(left[0], left[1]), pack_halves(left[2], left[3]),
                                pack_halves(right[0], right[1]), pack_halves(right[2], right[3])}};
#pragma unroll
        for (int k = 0; k < WIDTH / SIDE; k++) {
            HalfFragment value = load_transposed_blocks(square_at<WIDTH>(values, j * SIDE, k * SIDE));
            multiply_add(sums.fragments[2 * k], shares, value.pairs[0], value.pairs[1]);
            multiply_add(sums.fragments[2 * k + 1], shares, value.pairs[2], value.pairs[3]);
        }
    }
}

INLINE bool is_muted(const Rows &mutes, int row) {
    const int64_t *marks = (const int64_t *)mutes.matrix.tensor.data;
    return marks && marks[mutes.index(row, 0)] != 0;
}

/* The weights were rounded and their total was not, which could take a mean just out of FP16's range. */
INLINE float mean_of(float sum, float scale) {
    return scale == 0 ? 0 : scalar_clamp(sum * scale, -HALF_MAX, HALF_MAX);
}

/* Only the weights can have gone wrong, and their total shows it. */
template <int WIDTH>
INLINE void write_means(SharedTile<WIDTH> &tile, Mixture<WIDTH> &mixture, const AttentionParams &p,
                        const Rows &mutes, RedoFlag *flag) {
#pragma unroll
    for (int i = 0; i < 2; i++) {
        float total = across_row<Sum>(mixture.totals[i]);
        bool gets_zeros = tile_row(i) >= mutes.count || is_muted(mutes, tile_row(i)) ||
                          (total == 0 && p.rule.allows_hidden_rows);
        if (!gets_zeros && !(total > 0))
            *flag = 1;

        float scale = gets_zeros ? 0 : 1 / total;
#pragma unroll
        for (int j = 0; j < Band<WIDTH>::OWN_COLUMNS; j += 2)
            *(uint32_t *)&tile[tile_row(i)][tile_column(j)] =
                pack_halves(mean_of(mixture.sums.at(i, j), scale), mean_of(mixture.sums.at(i, j + 1), scale));
    }
}

template <int WIDTH> INLINE void attend(const AttentionParams &p) {
    static_assert(3 * sizeof(SharedTile<WIDTH>) == ATTENTION_SHARED_BYTES(WIDTH), "the host knows the tiles");
    SharedTile<WIDTH> &queries = ((SharedTile<WIDTH> *)shared_bytes)[0];
    SharedTile<WIDTH> &keys = ((SharedTile<WIDTH> *)shared_bytes)[1];
    SharedTile<WIDTH> &values = ((SharedTile<WIDTH> *)shared_bytes)[2];
    int tiles = (p.queries + ATTENTION_TILE - 1) / ATTENTION_TILE;
    const AttentionHead *head = &p.heads[blockIdx.x / tiles];
    int first_query = blockIdx.x % tiles * ATTENTION_TILE;
    bool warp_has_queries = first_query + first_row_of_warp() < p.queries;
    RedoFlag *flag = &p.flags[position()];

    fetch_tile<WIDTH>(queries, rows_from(p, head, ATTENTION_QUERIES, first_query, p.queries, p.key_width),
                      flag);
    Mixture<WIDTH> mixture;
#pragma unroll 1
    for (int first_key = 0; first_key < p.keys; first_key += ATTENTION_TILE) {
        fetch_tile<WIDTH>(keys, rows_from(p, head, ATTENTION_KEYS, first_key, p.keys, p.key_width), flag);
        fetch_tile<WIDTH>(values, rows_from(p, head, ATTENTION_VALUES, first_key, p.keys, p.value_width),
                          flag);
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncthreads(); /* the tiles are whole */

        if (warp_has_queries) {
            Scores scores;
            multiply_keys<WIDTH>(scores, queries, keys, p.keys - first_key);
            finish_scores(scores, p, head, first_query, first_key);
            weigh_scores(scores, mixture);
            mix_values(mixture.sums, scores, values, p.keys - first_key);
        }
        __syncthreads(); /* the tiles are free */
    }

    /* The means pass through shared memory, so that they leave in whole runs. */
    SharedTile<WIDTH> &means = keys;
    Rows mutes = rows_from(p, head, ATTENTION_MUTES, first_query, p.queries, 1);
    if (warp_has_queries)
        write_means(means, mixture, p, mutes, flag);
    __syncthreads(); /* the means are whole */
    store_tile<WIDTH>(rows_from(p, head, ATTENTION_OUT, first_query, p.queries, p.value_width), means, flag);
}
