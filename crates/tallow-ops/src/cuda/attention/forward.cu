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
  TileRow *own_queries = tiles.queries + warp_index() * WARP_ROWS;
  start_tile<BLOCK_ROWS>(tiles.queries, owned.head_of(problem.q), owned.first_of_block);
  SeenKeys<FORWARD_TOKENS> seen(problem, owned, tiles.stream);

  RunningSoftmax softmax;
  auto add_tile = [&](Sums<FORWARD_TOKENS> &scores, const TileRow *, const TileRow *values) {
    softmax.add(scores, values);
  };
  seen.for_each_tile(own_queries, scale, add_tile);

  log_totals += problem.first_query(owned.batch_row, owned.head);
  FOR_EACH(row, LANE_ROWS) {
    float total = reduce_row<Sum>(softmax.totals[row]);
    float factor = total == 0 ? 0 : 1 / total;
    FOR_EACH(column, softmax.outputs.LANE_COLUMNS) softmax.outputs.at(row, column) *= factor;
    int query = owned.first_of_warp + row_in_warp(row);
    if (lane_index() % 4 == 0 && query < owned.length) {
      log_totals[query] = total == 0 ? infinity() : softmax.largest[row] + __log2f(total);
    }
  }
  store_rows(softmax.outputs, own_queries, owned.head_of(output), owned.first_of_warp);
}
