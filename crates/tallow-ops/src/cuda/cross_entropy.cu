// Cross-entropy. A block takes a row of logits. Rows start `stride` apart.
//
// A masked row has a loss and a gradient of 0. A row with a bad label has NaN.

struct Loss {
  float value;
  Exponentials row;
};

// Every thread has read the label's logit before any returns, so they may then overwrite the row.
INLINE Loss row_loss(const Element *logits, i64 classes, u32 label) {
  if (label == MASKED) return {0, {0, 1}};
  if (label >= classes) return {not_a_number(), {0, not_a_number()}};
  float label_logit = widen(logits[label]);
  Exponentials row = sum_exponentials(logits, classes);
  return {row.shift - label_logit + logf(row.total), row};
}

// The softmax, less 1 at the label, times `factor`. `gradient` may be `logits` itself.
INLINE void write_gradient(const Element *logits, Element *gradient, i64 classes, u32 label,
                           Exponentials row, float factor) {
  float inverse_total = 1 / row.total;
  FOR_PACKS_OF_ROW(column, classes) {
    Pack pack = pack_of(0);
    if (label != MASKED) {
      pack = load(logits + column, classes - column);
      FOR_EACH(i, PACK) {
        float likelihood = __expf(pack[i] - row.shift) * inverse_total;
        pack[i] = (likelihood - ((u32)column + i == label)) * factor;
      }
    }
    store(gradient + column, classes - column, pack);
  }
}

KERNEL(1024) cross_entropy_forward(const Element *logits, const u32 *labels, float *losses,
                                   Exponentials *rows, i64 classes, i64 stride) {
  Loss loss = row_loss(logits + blockIdx.x * stride, classes, labels[blockIdx.x]);
  if (threadIdx.x > 0) return;
  losses[blockIdx.x] = loss.value;
  if (rows) rows[blockIdx.x] = loss.row;
}

// With `divisor`, `gradient` is that of the mean. Without, it has a number for each row.
KERNEL(1024) cross_entropy_backward(const Element *logits, const u32 *labels,
                                    const Exponentials *rows, const float *gradient,
                                    const float *divisor, Element *logit_gradient, i64 classes) {
  float factor = divisor ? *gradient / *divisor : gradient[blockIdx.x];
  i64 first = blockIdx.x * classes;
  write_gradient(logits + first, logit_gradient + first, classes, labels[blockIdx.x],
                 rows[blockIdx.x], factor);
}

// Both passes at once: each row's logits become the gradient of its own loss. That is not yet
// divided by the number of rows, which f16 could not hold.
KERNEL(1024) cross_entropy_in_place(Element *logits, const u32 *labels, float *losses, i64 classes,
                                    i64 stride) {
  Element *row = logits + blockIdx.x * stride;
  u32 label = labels[blockIdx.x];
  Loss loss = row_loss(row, classes, label);
  if (threadIdx.x == 0) losses[blockIdx.x] = loss.value;
  write_gradient(row, row, classes, label, loss.row, 1);
}

// One block. The divisor is the number of rows that are not masked, or 1 if there is none.
KERNEL(1024) cross_entropy_mean(const float *losses, const u32 *labels, float *mean, float *divisor,
                                i64 rows) {
  float total = 0;
  float kept = 0;
  for (i64 row = threadIdx.x; row < rows; row += blockDim.x) {
    total += losses[row];
    kept += labels[row] != MASKED;
  }
  total = reduce_block<Sum>(total);
  kept = fmaxf(reduce_block<Sum>(kept), 1);
  if (threadIdx.x > 0) return;
  *mean = total / kept;
  *divisor = kept;
}

// From the gradient of the sum of the losses to that of their mean, which has `gradient`.
// A thread computes one pack.
KERNEL(256) cross_entropy_scale(const float *of_sum, const float *gradient, const float *divisor,
                                Element *of_mean, i64 count) {
  i64 first = thread_in_grid() * PACK;
  if (first >= count) return;
  float factor = *gradient / *divisor;
  Pack pack = load(of_sum + first, count - first);
  FOR_EACH(i, PACK) pack[i] *= factor;
  store(of_mean + first, count - first, pack);
}
