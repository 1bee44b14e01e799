// Flash attention on tensor cores. The weights exist only as one tile in registers.
//
// A block owns BLOCK_ROWS queries of one head, and a warp WARP_ROWS of those. The keys and values
// that they see come by a tile at a time, the next on its way while one is used. The backward pass
// is two such kernels, one that owns queries and one that owns keys, so nothing is summed across
// blocks. That takes seven products where atomics would take five, and repeats bit for bit.
//
// Queries and keys come already rotated, and their gradients are turned back on the way out.
// Scores are in units of log 2, for the hardware's exp2.

constexpr float LOG2_E = 1.4426950408889634f;

INLINE float exp2_fast(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// (batch, length, heads x HEAD_WIDTH), with strides that are whole packs.
struct Heads {
  Element *first;
  i64 row_stride;
  i64 token_stride;

  INLINE Head head(int batch_row, int index, int length) const {
    return {first + batch_row * row_stride + index * HEAD_WIDTH, token_stride, length};
  }
};

// The queries, or the keys, of the whole batch.
struct Tokens {
  i64 length;
  i64 heads;
  const i64 *segments;
  const Range *extents;
  // The rotary tables from the first token's position on, or null.
  const float *cos;
  const float *sin;

  INLINE Side side(i64 batch_row) const {
    if (!segments) return {(int)length, nullptr, nullptr};
    i64 groups = (length + WARP_ROWS - 1) / WARP_ROWS;
    return {(int)length, segments + batch_row * length, extents + batch_row * groups};
  }
};

struct Problem {
  Tokens queries;
  Tokens keys;
  i64 is_causal;
  Heads q;
  Heads k;
  Heads v;

  // Query heads for each key head.
  INLINE int group() const { return (int)queries.heads / (int)keys.heads; }

  // Where a head's queries start in an array with one number for each query.
  INLINE i64 first_query(int batch_row, int head) const {
    return (batch_row * queries.heads + head) * queries.length;
  }
};

// The tokens that a block owns.
struct Owned {
  int batch_row;
  int head;
  int first_of_block;
  int first_of_warp;
};

// Under a causal mask the last queries and the first keys have the most work, and should start first.
INLINE Owned owned_by_block(const Tokens &tokens, bool is_last_first) {
  u32 tiles = ((u32)tokens.length + BLOCK_ROWS - 1) / BLOCK_ROWS;
  u32 tile = is_last_first ? tiles - 1 - blockIdx.x % tiles : blockIdx.x % tiles;
  u32 head_in_batch = blockIdx.x / tiles;
  int first = tile * BLOCK_ROWS;
  return {(int)(head_in_batch / (u32)tokens.heads), (int)(head_in_batch % (u32)tokens.heads), first,
          first + warp_index() * WARP_ROWS};
}

extern __shared__ __align__(16) unsigned char shared_memory[];

// Two tiles of TOKENS rows from each of two heads: one pair to use, and one on its way.
template <int TOKENS> struct Stream {
  TileRow first[2][TOKENS];
  TileRow second[2][TOKENS];

  INLINE void start(int buffer, const Head &first_head, const Head &second_head, int first_token) {
    start_tile<TOKENS>(first[buffer], first_head, first_token);
    start_tile<TOKENS>(second[buffer], second_head, first_token);
  }
};

// The scaled scores of a warp's own rows with a streamed tile, and minus infinity where hidden.
template <int TOKENS, bool OWNS_QUERIES>
INLINE Sums<TOKENS> scores_of(const TileRow *own, const TileRow *streamed, float scale,
                              const Visibility<OWNS_QUERIES> &visibility, int first_own,
                              int first_other) {
  Sums<TOKENS> scores = dot_products<TOKENS>(own, streamed);
  FOR_EACH(row, LANE_ROWS) {
    FOR_EACH(column, scores.LANE_COLUMNS) scores.at(row, column) *= scale * LOG2_E;
  }
  visibility.hide(scores, first_own, first_other);
  return scores;
}
