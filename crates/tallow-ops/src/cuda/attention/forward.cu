// Attention's forward pass. A block owns queries, and a warp keeps a running softmax of its rows while
// the keys and values come by. problem.cuh has the design.

struct ForwardTiles {
  TileRow queries[BLOCK_ROWS];
  // Keys, and values.
  Stream<FORWARD_TOKENS> stream;
};

// The softmax of a warp's rows over the keys so far. A lane's totals are of its own columns.
struct RunningSoftmax {
  float largest[LANE_ROWS];
  float totals[LANE_ROWS];
  Sums<HEAD_WIDTH> outputs;

  INLINE RunningSoftmax() {
    FOR_EACH(row, LANE_ROWS) {
      largest[row] = -infinity();
      totals[row] = 0;
    }
  }

  INLINE void add(Sums<FORWARD_TOKENS> &scores, const TileRow *values) {
    FOR_EACH(row, LANE_ROWS) {
      float new_largest = largest[row];
      FOR_EACH(column, scores.LANE_COLUMNS) new_largest = fmaxf(new_largest, scores.at(row, column));
      new_largest = reduce_row<Maximum>(new_largest);
      float shift = new_largest == -infinity() ? 0 : new_largest;

      float earlier_share = exp2_fast(largest[row] - shift);
      largest[row] = new_largest;
      totals[row] *= earlier_share;
      FOR_EACH(column, outputs.LANE_COLUMNS) outputs.at(row, column) *= earlier_share;

      FOR_EACH(column, scores.LANE_COLUMNS) {
        scores.at(row, column) = exp2_fast(scores.at(row, column) - shift);
        totals[row] += scores.at(row, column);
      }
    }
    add_weighted_rows(outputs, scores, values);
  }
};

// A query's weights are exp2(score - log_total). One that sees no key gets zeros, and an infinite
// `log_total`, which keeps its weights at 0 in the backward pass.
KERNEL(THREADS, 2)
attention_forward(const __grid_constant__ Problem problem, Heads output, float *log_totals,
                  float scale) {
  ForwardTiles &tiles = *(ForwardTiles *)shared_memory;
  Owned owned = owned_by_block(problem.queries, true);
  Visibility<true> visibility = {problem.queries.side(owned.batch_row),
                                 problem.keys.side(owned.batch_row), problem.is_causal != 0};
  int queries = visibility.own.length;
  Head keys = problem.k.head(owned.batch_row, owned.head / problem.group(), visibility.other.length);
  Head values = problem.v.head(owned.batch_row, owned.head / problem.group(), keys.length);
  Range seen = visibility.partners<BLOCK_ROWS>(owned.first_of_block);
  Range seen_by_warp = visibility.partners<WARP_ROWS>(owned.first_of_warp);
  TileRow *own_queries = tiles.queries + warp_index() * WARP_ROWS;

  start_tile<BLOCK_ROWS>(tiles.queries, problem.q.head(owned.batch_row, owned.head, queries),
                         owned.first_of_block);
  tiles.stream.start(0, keys, values, seen.start);
  finish_copies();

  RunningSoftmax softmax;
  int buffer = 0;
  for (int key = seen.start; key < seen.end; key += FORWARD_TOKENS) {
    int next_key = key + FORWARD_TOKENS;
    if (next_key < seen.end) tiles.stream.start(1 - buffer, keys, values, next_key);
    if (overlaps(seen_by_warp, key, FORWARD_TOKENS)) {
      Sums<FORWARD_TOKENS> scores = scores_of<FORWARD_TOKENS>(
          own_queries, tiles.stream.first[buffer], scale, visibility, owned.first_of_warp, key);
      softmax.add(scores, tiles.stream.second[buffer]);
    }
    finish_copies();
    buffer = 1 - buffer;
  }

  log_totals += problem.first_query(owned.batch_row, owned.head);
  FOR_EACH(row, LANE_ROWS) {
    float total = reduce_row<Sum>(softmax.totals[row]);
    float factor = total == 0 ? 0 : 1 / total;
    FOR_EACH(column, softmax.outputs.LANE_COLUMNS) softmax.outputs.at(row, column) *= factor;
    int query = owned.first_of_warp + row_in_warp(row);
    if (lane_index() % 4 == 0 && query < queries) {
      log_totals[query] = total == 0 ? infinity() : softmax.largest[row] + __log2f(total);
    }
  }
  store_rows(softmax.outputs, own_queries, output.head(owned.batch_row, owned.head, queries),
             owned.first_of_warp);
}
