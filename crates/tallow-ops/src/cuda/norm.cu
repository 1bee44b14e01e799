// RMS norm and, with `is_centred`, layer norm, for rows of any width. A row is read several times,
// all but the first from the cache.

// A row is normalised as (x - mean) * factor.
struct Statistics {
  float mean;
  float factor;
};

#define FOR_PACKS_OF_WARP(column, width) \
  for (i64 column = lane_index() * PACK; column < (width); column += WARP * PACK)

// The variance is a second pass: as a difference of two squares it would cancel beside a large mean.
INLINE Statistics statistics_of(const Element *row, i64 width, bool is_centred, float eps) {
  float mean = 0;
  if (is_centred) {
    FOR_PACKS_OF_WARP(column, width) {
      Pack pack = load(row + column, width - column);
      FOR_EACH(i, PACK) mean += pack[i];
    }
    mean = reduce_warp<Sum>(mean) / width;
  }
  float squares = 0;
  FOR_PACKS_OF_WARP(column, width) {
    Pack pack = load(row + column, width - column, mean);
    FOR_EACH(i, PACK) squares += (pack[i] - mean) * (pack[i] - mean);
  }
  return {mean, 1 / sqrtf(reduce_warp<Sum>(squares) / width + eps)};
}

// A warp takes a row. With `branch`, it first writes x + branch to `sum`, and normalises that.
// A thread reads back only the packs that it wrote itself.
KERNEL(128) norm_forward(const Element *x, const Element *branch, const Element *weight,
                         const Element *bias, Element *sum, Element *output, Statistics *statistics,
                         i64 rows, i64 width, i64 is_centred, float eps) {
  i64 row = thread_in_grid() / WARP;
  if (row >= rows) return;
  i64 first = row * width;

  if (branch) {
    FOR_PACKS_OF_WARP(column, width) {
      Pack pack = load(x + first + column, width - column);
      Pack added = load(branch + first + column, width - column);
      FOR_EACH(i, PACK) pack[i] += added[i];
      store(sum + first + column, width - column, pack);
    }
    x = sum;
  }
  Statistics own = statistics_of(x + first, width, is_centred, eps);
  if (lane_index() == 0) statistics[row] = own;

  FOR_PACKS_OF_WARP(column, width) {
    Pack pack = load(x + first + column, width - column);
    Pack weights = load(weight + column, width - column);
    Pack biases = bias ? load(bias + column, width - column) : pack_of(0);
    FOR_EACH(i, PACK) pack[i] = (pack[i] - own.mean) * own.factor * weights[i] + biases[i];
    store(output + first + column, width - column, pack);
  }
}

// What the gradient of each of a row's numbers needs to know of the whole row. Both are means of
// the output's gradient times the weight: as it is, and times the normalised row.
struct RowMeans {
  float plain;
  float along_row;
};

INLINE RowMeans row_means(const Element *x, const Element *gradient, const Element *weight,
                          Statistics own, i64 width, bool is_centred) {
  RowMeans sums = {0, 0};
  FOR_PACKS_OF_WARP(column, width) {
    Pack numbers = load(x + column, width - column);
    Pack gradients = load(gradient + column, width - column);
    Pack weights = load(weight + column, width - column);
    FOR_EACH(i, PACK) {
      sums.plain += gradients[i] * weights[i];
      sums.along_row += gradients[i] * weights[i] * (numbers[i] - own.mean) * own.factor;
    }
  }
  float plain = is_centred ? reduce_warp<Sum>(sums.plain) / width : 0;
  return {plain, reduce_warp<Sum>(sums.along_row) / width};
}

// A block takes BLOCK_ROWS rows. First a warp takes a row at a time, for its means. Then a thread
// takes a pack of columns through all those rows, so it can sum their part of the weight's and the
// bias's gradients in registers. Those go side by side into the block's row of `parts`.
KERNEL(128) norm_backward(const Element *__restrict__ x, const Element *__restrict__ weight,
                          const Statistics *__restrict__ statistics,
                          const Element *__restrict__ gradient,
                          const Element *__restrict__ sum_gradient, Element *__restrict__ x_gradient,
                          float *__restrict__ parts, i64 rows, i64 width, i64 is_centred) {
  __shared__ RowMeans means[BLOCK_ROWS];
  i64 first_row = (i64)blockIdx.x * BLOCK_ROWS;
  int own_rows = min(rows - first_row, (i64)BLOCK_ROWS);

  for (int row = warp_index(); row < own_rows; row += blockDim.x / WARP) {
    i64 first = (first_row + row) * width;
    Statistics own = statistics[first_row + row];
    RowMeans found = row_means(x + first, gradient + first, weight, own, width, is_centred);
    if (lane_index() == 0) means[row] = found;
  }
  __syncthreads();

  for (i64 column = threadIdx.x * PACK; column < width; column += blockDim.x * PACK) {
    i64 available = width - column;
    Pack weights = load(weight + column, available);
    Pack weight_gradients = pack_of(0);
    Pack bias_gradients = pack_of(0);
    for (int row = 0; row < own_rows; row++) {
      i64 first = (first_row + row) * width + column;
      Statistics own = statistics[first_row + row];
      RowMeans mean = means[row];
      Pack numbers = load(x + first, available);
      Pack gradients = load(gradient + first, available);
      Pack results = sum_gradient ? load(sum_gradient + first, available) : pack_of(0);
      FOR_EACH(i, PACK) {
        float normal = (numbers[i] - own.mean) * own.factor;
        results[i] += (gradients[i] * weights[i] - mean.plain - normal * mean.along_row) * own.factor;
        weight_gradients[i] += gradients[i] * normal;
        bias_gradients[i] += gradients[i];
      }
      store(x_gradient + first, available, results);
    }
    float *own_parts = parts + blockIdx.x * 2 * width;
    store(own_parts + column, available, weight_gradients);
    store(own_parts + width + column, available, bias_gradients);
  }
}
