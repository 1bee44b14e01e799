// Attention's backward pass: one kernel whose blocks own queries, and one whose blocks own keys. Each
// warp computes its rows' weights again, a tile at a time. problem.cuh has the design.
//
// With p a query's weights, and dp the dot products of its output's gradient with the values, the
// scores' gradient is p (dp - mean), where `mean` is dp's under p. That mean is also the dot product
// of the output with its gradient.

// Either way of pairing a head's numbers leaves both of a pair in one lane.
template <bool IS_INTERLEAVED>
INLINE void turn_pairs_back(Sums<HEAD_WIDTH> &sums, const Tokens &tokens, int first_token) {
  constexpr int HALF = HEAD_WIDTH / 2;
  constexpr int LANE_PAIRS = Sums<HEAD_WIDTH>::LANE_COLUMNS / 2;
  FOR_EACH(row, LANE_ROWS) {
    i64 token = min(first_token + row_in_warp(row), (int)tokens.length - 1);
    FOR_EACH(lane_pair, LANE_PAIRS) {
      int first_column = IS_INTERLEAVED ? 2 * lane_pair : lane_pair;
      int second_column = first_column + (IS_INTERLEAVED ? 1 : LANE_PAIRS);
      int pair = column_in_tile(first_column) / (IS_INTERLEAVED ? 2 : 1);
      float first = sums.at(row, first_column);
      float second = sums.at(row, second_column);
      float cos = tokens.cos[token * HALF + pair];
      float sin = tokens.sin[token * HALF + pair];
      sums.at(row, first_column) = first * cos + second * sin;
      sums.at(row, second_column) = second * cos - first * sin;
    }
  }
}

// From sums over the scores' gradient to the gradient of queries or keys as they were given.
INLINE void scale_and_turn_back(Sums<HEAD_WIDTH> &sums, const Tokens &tokens, int first_token,
                                float scale) {
  FOR_EACH(row, LANE_ROWS) {
    FOR_EACH(column, sums.LANE_COLUMNS) sums.at(row, column) *= scale;
  }
  if (!tokens.cos) return;
  if (tokens.is_interleaved) {
    turn_pairs_back<true>(sums, tokens, first_token);
  } else {
    turn_pairs_back<false>(sums, tokens, first_token);
  }
}

// The four lanes of a row each take a quarter.
INLINE float dot_product_of_row(const Element *one, const Element *other) {
  float sum = 0;
  FOR_EACH(pack, ROW_PACKS / 4) {
    int column = (pack * 4 + lane_index() % 4) * PACK;
    Pack ones = load_aligned(one + column);
    Pack others = load_aligned(other + column);
    FOR_EACH(i, PACK) sum += ones[i] * others[i];
  }
  return reduce_row<Sum>(sum);
}

struct QueryTiles {
  TileRow queries[BLOCK_ROWS];
  TileRow gradients[BLOCK_ROWS];
  // Keys, and values.
  Stream<BACKWARD_TOKENS> stream;
};

// It also leaves each query's mean, for `attention_backward_keys`.
KERNEL(THREADS, 2)
attention_backward_queries(const __grid_constant__ Problem problem, Heads output, Heads gradient,
                           const float *log_totals, float *means, Heads query_gradient,
                           float scale) {
  QueryTiles &tiles = *(QueryTiles *)shared_memory;
  Owned owned = owned_by_block(problem.queries, true);
  Head outputs = owned.head_of(output);
  Head gradients = owned.head_of(gradient);
  TileRow *own_queries = tiles.queries + warp_index() * WARP_ROWS;
  TileRow *own_gradients = tiles.gradients + warp_index() * WARP_ROWS;
  start_tile<BLOCK_ROWS>(tiles.queries, owned.head_of(problem.q), owned.first_of_block);
  start_tile<BLOCK_ROWS>(tiles.gradients, gradients, owned.first_of_block);
  SeenKeys<BACKWARD_TOKENS> seen(problem, owned, tiles.stream);

  i64 first_query = problem.first_query(owned.batch_row, owned.head);
  float own_log_totals[LANE_ROWS];
  float own_means[LANE_ROWS];
  FOR_EACH(row, LANE_ROWS) {
    int query = owned.first_of_warp + row_in_warp(row);
    int nearest = min(query, owned.length - 1);
    own_log_totals[row] = log_totals[first_query + nearest];
    own_means[row] = dot_product_of_row(outputs.token(nearest), gradients.token(nearest));
    if (lane_index() % 4 == 0 && query < owned.length) means[first_query + query] = own_means[row];
  }

  Sums<HEAD_WIDTH> sums;
  auto add_tile = [&](Sums<BACKWARD_TOKENS> &scores, const TileRow *keys, const TileRow *values) {
    Sums<BACKWARD_TOKENS> terms = dot_products<BACKWARD_TOKENS>(own_gradients, values);
    FOR_EACH(row, LANE_ROWS) {
      FOR_EACH(column, terms.LANE_COLUMNS) {
        float weight = exp2_fast(scores.at(row, column) - own_log_totals[row]);
        terms.at(row, column) = weight * (terms.at(row, column) - own_means[row]);
      }
    }
    add_weighted_rows(sums, terms, keys);
  };
  seen.for_each_tile(own_queries, scale, add_tile);

  scale_and_turn_back(sums, problem.queries, owned.first_of_warp, scale);
  store_rows(sums, own_queries, owned.head_of(query_gradient), owned.first_of_warp);
}

struct KeyTiles {
  TileRow keys[BLOCK_ROWS];
  TileRow values[BLOCK_ROWS];
  // Queries, and their outputs' gradients. Each buffer has those queries' two numbers as well.
  Stream<BACKWARD_TOKENS> stream;
  float log_totals[2][BACKWARD_TOKENS];
  float means[2][BACKWARD_TOKENS];
};

// One query head, as the block that owns its keys streams it.
struct StreamedQueries {
  Head queries;
  Head gradients;
  const float *log_totals;
  const float *means;

  INLINE void start(KeyTiles &tiles, int buffer, int first_query) const {
    tiles.stream.start(buffer, queries, gradients, first_query);
    if (threadIdx.x >= BACKWARD_TOKENS) return;
    int query = min(first_query + (int)threadIdx.x, queries.length - 1);
    start_copy<4>(&tiles.log_totals[buffer][threadIdx.x], log_totals + query, true);
    start_copy<4>(&tiles.means[buffer][threadIdx.x], means + query, true);
  }
};

// The queries of a streamed tile that a warp takes at once. With heads of 64 its sums are largest, and
// leave registers for no more than 16.
constexpr int BAND_QUERIES = HEAD_WIDTH == 64 ? 16 : BACKWARD_TOKENS;

// The gradients of a warp's keys and values, over the queries so far.
struct KeySums {
  Sums<HEAD_WIDTH> keys;
  Sums<HEAD_WIDTH> values;

  // `scores` are those of the queries from row `band` of the buffer on.
  INLINE void add(Sums<BAND_QUERIES> &scores, const TileRow *own_values, const KeyTiles &tiles,
                  int buffer, int band) {
    const TileRow *queries = tiles.stream.scored[buffer] + band;
    const TileRow *gradients = tiles.stream.carried[buffer] + band;

    Sums<BAND_QUERIES> weights;
    FOR_EACH(column, weights.LANE_COLUMNS) {
      float log_total = tiles.log_totals[buffer][band + column_in_tile(column)];
      FOR_EACH(row, LANE_ROWS) weights.at(row, column) = exp2_fast(scores.at(row, column) - log_total);
    }
    add_weighted_rows(values, weights, gradients);

    Sums<BAND_QUERIES> terms = dot_products<BAND_QUERIES>(own_values, gradients);
    FOR_EACH(column, terms.LANE_COLUMNS) {
      float mean = tiles.means[buffer][band + column_in_tile(column)];
      FOR_EACH(row, LANE_ROWS) {
        terms.at(row, column) = weights.at(row, column) * (terms.at(row, column) - mean);
      }
    }
    add_weighted_rows(keys, terms, queries);
  }
};

// A block owns keys and values, and takes the query heads of their group one after the other. All is
// transposed here: a row is a key, and a column a query.
KERNEL(THREADS, 2)
attention_backward_keys(const __grid_constant__ Problem problem, Heads gradient,
                        const float *log_totals, const float *means, Heads key_gradient,
                        Heads value_gradient, float scale) {
  KeyTiles &tiles = *(KeyTiles *)shared_memory;
  Owned owned = owned_by_block(problem.keys, false);
  Visibility<false> visibility = {problem.keys.side(owned.batch_row),
                                  problem.queries.side(owned.batch_row), (int)problem.window};
  int queries = visibility.other.length;
  Range seeing = visibility.partners<BLOCK_ROWS>(owned.first_of_block);
  Range seeing_warp = visibility.partners<WARP_ROWS>(owned.first_of_warp);
  TileRow *own_keys = tiles.keys + warp_index() * WARP_ROWS;
  TileRow *own_values = tiles.values + warp_index() * WARP_ROWS;

  start_tile<BLOCK_ROWS>(tiles.keys, owned.head_of(problem.k), owned.first_of_block);
  start_tile<BLOCK_ROWS>(tiles.values, owned.head_of(problem.v), owned.first_of_block);

  KeySums sums;
  int end_head = (owned.head + 1) * problem.group();
  for (int head = owned.head * problem.group(); head < end_head; head++) {
    i64 first_query = problem.first_query(owned.batch_row, head);
    StreamedQueries streamed = {problem.q.head(owned.batch_row, head, queries),
                                gradient.head(owned.batch_row, head, queries),
                                log_totals + first_query, means + first_query};
    streamed.start(tiles, 0, seeing.start);
    finish_copies();

    int buffer = 0;
    for (int query = seeing.start; query < seeing.end; query += BACKWARD_TOKENS) {
      int next_query = query + BACKWARD_TOKENS;
      if (next_query < seeing.end) streamed.start(tiles, 1 - buffer, next_query);
#pragma unroll 1
      for (int band = 0; band < BACKWARD_TOKENS; band += BAND_QUERIES) {
        if (!overlaps(seeing_warp, query + band, BAND_QUERIES)) continue;
        Sums<BAND_QUERIES> scores =
            scores_of<BAND_QUERIES>(own_keys, tiles.stream.scored[buffer] + band, scale, visibility,
                                    owned.first_of_warp, query + band);
        sums.add(scores, own_values, tiles, buffer, band);
      }
      finish_copies();
      buffer = 1 - buffer;
    }
  }

  scale_and_turn_back(sums.keys, problem.keys, owned.first_of_warp, scale);
  store_rows(sums.keys, own_keys, owned.head_of(key_gradient), owned.first_of_warp);
  store_rows(sums.values, own_values, owned.head_of(value_gradient), owned.first_of_warp);
}
