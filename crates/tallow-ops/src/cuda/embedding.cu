// A table's row for each id, and the table's gradient.
//
// The gradient of a row is the sum over the tokens that have its id. To take that sum in one order
// and with no atomics, the tokens are first sorted by id, in runs of RUN_TOKENS.

// A thread copies one pack. A bad id gives NaN.
KERNEL(256) embedding_forward(const Element *table, const u32 *ids, Element *output, i64 tokens,
                              i64 count, i64 width) {
  i64 row_packs = (width + PACK - 1) / PACK;
  i64 token = thread_in_grid() / row_packs;
  i64 column = thread_in_grid() % row_packs * PACK;
  if (token >= tokens) return;
  u32 id = ids[token];
  Pack pack = id < count ? load(table + id * width + column, width - column) : pack_of(not_a_number());
  store(output + token * width + column, width - column, pack);
}

// A use of a row: its id, and below that the token's position in its run. Uses sort by both.
typedef u64 Use;

INLINE Use use_of(u32 id, u32 position) { return (Use)id << 32 | position; }

// A block sorts one run with a bitonic network, in which a thread compares one pair in each step.
// The last run is filled up with uses of MASKED, which is no row's id.
KERNEL(RUN_TOKENS / 2) embedding_sort(const u32 *ids, Use *sorted, i64 tokens) {
  __shared__ Use uses[RUN_TOKENS];
  i64 first_token = (i64)blockIdx.x * RUN_TOKENS;
  for (int position = threadIdx.x; position < RUN_TOKENS; position += blockDim.x) {
    uses[position] = use_of(first_token + position < tokens ? ids[first_token + position] : MASKED, position);
  }
  __syncthreads();

  for (u32 length = 2; length <= RUN_TOKENS; length *= 2) {
    for (u32 distance = length / 2; distance > 0; distance /= 2) {
      u32 low = 2 * threadIdx.x - (threadIdx.x & (distance - 1));
      Use first = uses[low];
      Use second = uses[low + distance];
      bool is_rising = (low & length) == 0;
      if ((first > second) == is_rising) {
        uses[low] = second;
        uses[low + distance] = first;
      }
      __syncthreads();
    }
  }
  for (int position = threadIdx.x; position < RUN_TOKENS; position += blockDim.x) {
    sorted[first_token + position] = uses[position];
  }
}

// How many of a sorted run's uses have an id below this one.
INLINE int uses_below(const Use *run, u32 id) {
  int below = 0;
  for (int step = RUN_TOKENS / 2; step > 0; step /= 2) {
    if (run[below + step - 1] < use_of(id, 0)) below += step;
  }
  return below + (run[below] < use_of(id, 0));
}

// A warp takes one row of the table, and a pack in each lane of the columns that blockIdx.y says.
// Each lane looks the row up in another run, and then all go through the uses that were found.
KERNEL(128) embedding_backward(const Use *__restrict__ sorted, const Element *__restrict__ gradient,
                               Element *__restrict__ table_gradient, i64 runs, i64 count, i64 width) {
  i64 id = thread_in_grid() / WARP;
  if (id >= count) return;
  i64 column = ((i64)blockIdx.y * WARP + lane_index()) * PACK;

  Pack totals = pack_of(0);
  for (i64 first_run = 0; first_run < runs; first_run += WARP) {
    int own_start = 0;
    int own_end = 0;
    if (first_run + lane_index() < runs) {
      const Use *run = sorted + (first_run + lane_index()) * RUN_TOKENS;
      own_start = uses_below(run, id);
      own_end = uses_below(run, id + 1);
    }
    u32 lanes_with_uses = __ballot_sync(ALL_LANES, own_start < own_end);
    while (lanes_with_uses) {
      int lane = __ffs(lanes_with_uses) - 1;
      lanes_with_uses &= lanes_with_uses - 1;
      int start = __shfl_sync(ALL_LANES, own_start, lane);
      int end = __shfl_sync(ALL_LANES, own_end, lane);
      i64 first_token = (first_run + lane) * RUN_TOKENS;
#pragma unroll 4
      for (int use = start; use < end; use++) {
        i64 token = first_token + (u32)sorted[first_token + use];
        Pack pack = load(gradient + token * width + column, width - column);
        FOR_EACH(i, PACK) totals[i] += pack[i];
      }
    }
  }
  store(table_gradient + id * width + column, width - column, totals);
}
