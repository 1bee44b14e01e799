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
  i64 is_interleaved;

  INLINE Side side(i64 batch_row) const {
    if (!segments) return {(int)length, nullptr, nullptr};
    i64 groups = (length + WARP_ROWS - 1) / WARP_ROWS;
    return {(int)length, segments + batch_row * length, extents + batch_row * groups};
  }
};

struct Problem {
  Tokens queries;
  Tokens keys;
  // As in `Visibility`.
  i64 window;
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
  // Of the row.
  int length;

  INLINE Head head_of(const Heads &heads) const { return heads.head(batch_row, head, length); }
};

// Under a causal mask the last queries and the first keys have the most work, and should start first.
INLINE Owned owned_by_block(const Tokens &tokens, bool is_last_first) {
  u32 tiles = ((u32)tokens.length + BLOCK_ROWS - 1) / BLOCK_ROWS;
  u32 tile = is_last_first ? tiles - 1 - blockIdx.x % tiles : blockIdx.x % tiles;
  u32 head_in_batch = blockIdx.x / tiles;
  int first = tile * BLOCK_ROWS;
  int batch_row = head_in_batch / (u32)tokens.heads;
  int head = head_in_batch % (u32)tokens.heads;
  return {batch_row, head, first, first + warp_index() * WARP_ROWS, (int)tokens.length};
}

extern __shared__ __align__(16) unsigned char shared_memory[];

// Two tiles of TOKENS rows from each of two heads: one pair to use, and one on its way.
template <int TOKENS> struct Stream {
  // What the block's own tile is scored against: keys, or queries.
  TileRow scored[2][TOKENS];
  // What comes with them: values, or the outputs' gradients.
  TileRow carried[2][TOKENS];

  INLINE void start(int buffer, const Head &scored_head, const Head &carried_head, int first_token) {
    start_tile<TOKENS>(scored[buffer], scored_head, first_token);
    start_tile<TOKENS>(carried[buffer], carried_head, first_token);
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

// The keys and values that a block's own queries see.
template <int TOKENS> struct SeenKeys {
  Stream<TOKENS> &stream;
  Visibility<true> visibility;
  Head keys;
  Head values;
  Range of_block;
  int first_query_of_warp;

  // Starts to copy the first tile.
  INLINE SeenKeys(const Problem &problem, const Owned &owned, Stream<TOKENS> &stream)
      : stream(stream), first_query_of_warp(owned.first_of_warp) {
    visibility = {problem.queries.side(owned.batch_row), problem.keys.side(owned.batch_row),
                  (int)problem.window};
    int key_head = owned.head / problem.group();
    keys = problem.k.head(owned.batch_row, key_head, problem.keys.length);
    values = problem.v.head(owned.batch_row, key_head, problem.keys.length);
    of_block = visibility.partners<BLOCK_ROWS>(owned.first_of_block);
    stream.start(0, keys, values, of_block.start);
  }

  // Calls `use(scores, keys, values)` for each tile of which this warp's queries see any key.
  template <class Use> INLINE void for_each_tile(const TileRow *own_queries, float scale, Use use) {
    Range of_warp = visibility.partners<WARP_ROWS>(first_query_of_warp);
    finish_copies();
    int buffer = 0;
    for (int key = of_block.start; key < of_block.end; key += TOKENS) {
      if (key + TOKENS < of_block.end) stream.start(1 - buffer, keys, values, key + TOKENS);
      if (overlaps(of_warp, key, TOKENS)) {
        Sums<TOKENS> scores = scores_of<TOKENS>(own_queries, stream.scored[buffer], scale, visibility,
                                                first_query_of_warp, key);
        use(scores, stream.scored[buffer], stream.carried[buffer]);
      }
      finish_copies();
      buffer = 1 - buffer;
    }
  }
};
