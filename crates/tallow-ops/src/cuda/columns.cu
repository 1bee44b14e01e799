// One number for each column of a matrix, such as a bias, and its gradient. Rows start `stride` apart.

// Sets every row to the bias, for a product to add to. A thread writes one pack.
KERNEL(256) fill_rows(const Element *bias, Element *matrix, i64 rows, i64 width, i64 stride) {
  i64 row_packs = (width + PACK - 1) / PACK;
  i64 row = thread_in_grid() / row_packs;
  i64 column = thread_in_grid() % row_packs * PACK;
  if (row >= rows) return;
  store(matrix + row * stride + column, width - column, load(bias + column, width - column));
}

// A block sums BLOCK_COLUMNS columns, as blockIdx.x says, over the range of rows that blockIdx.y
// says, and gives one row of `sums`. Neighbouring threads take neighbouring packs of one row.
template <class Input, class Output>
INLINE void sum_columns(const Input *matrix, Output *sums, i64 rows, i64 width, i64 stride) {
  constexpr int THREADS = 256;
  constexpr int ROW_PACKS = BLOCK_COLUMNS / PACK;
  constexpr int ROWS_AT_ONCE = THREADS / ROW_PACKS;
  __shared__ float by_warp[THREADS / WARP][BLOCK_COLUMNS];

  i64 range_rows = (rows + gridDim.y - 1) / gridDim.y;
  i64 end_row = min(rows, (blockIdx.y + 1) * range_rows);
  i64 first_column = (i64)blockIdx.x * BLOCK_COLUMNS;
  int own_column = threadIdx.x % ROW_PACKS * PACK;
  i64 column = first_column + own_column;

  Pack totals = pack_of(0);
  i64 first_row = blockIdx.y * range_rows + threadIdx.x / ROW_PACKS;
  for (i64 row = first_row; row < end_row; row += ROWS_AT_ONCE) {
    Pack pack = load(matrix + row * stride + column, width - column);
    FOR_EACH(i, PACK) totals[i] += pack[i];
  }
  FOR_EACH(i, PACK) {
#pragma unroll
    for (int distance = ROW_PACKS; distance < WARP; distance *= 2) {
      totals[i] += __shfl_xor_sync(ALL_LANES, totals[i], distance);
    }
    if (lane_index() < ROW_PACKS) by_warp[warp_index()][own_column + i] = totals[i];
  }
  __syncthreads();

  if (threadIdx.x >= BLOCK_COLUMNS || first_column + threadIdx.x >= width) return;
  float total = 0;
  FOR_EACH(warp, THREADS / WARP) total += by_warp[warp][threadIdx.x];
  sums[blockIdx.y * width + first_column + threadIdx.x] = round_to<Output>(total);
}

KERNEL(256) sum_columns_to_parts(const Element *matrix, float *parts, i64 rows, i64 width,
                                 i64 stride) {
  sum_columns(matrix, parts, rows, width, stride);
}

KERNEL(256) sum_parts(const float *parts, Element *sums, i64 rows, i64 width, i64 stride) {
  sum_columns(parts, sums, rows, width, stride);
}
