// Softmax along rows. A block takes a row and reads it twice, the second time from the cache.

KERNEL(1024) softmax_forward(const Element *scores, Element *weights, i64 width) {
  scores += blockIdx.x * width;
  weights += blockIdx.x * width;
  Exponentials row = sum_exponentials(scores, width);
  // A row that is minus infinity throughout gives zeros.
  float factor = row.total == 0 ? 0 : 1 / row.total;
  FOR_PACKS_OF_ROW(column, width) {
    Pack pack = load(scores + column, width - column);
    FOR_EACH(i, PACK) pack[i] = __expf(pack[i] - row.shift) * factor;
    store(weights + column, width - column, pack);
  }
}

KERNEL(1024) softmax_backward(const Element *weights, const Element *gradient,
                              Element *score_gradient, i64 width) {
  weights += blockIdx.x * width;
  gradient += blockIdx.x * width;
  score_gradient += blockIdx.x * width;

  float mean = 0;
  FOR_PACKS_OF_ROW(column, width) {
    Pack own_weights = load(weights + column, width - column);
    Pack gradients = load(gradient + column, width - column);
    FOR_EACH(i, PACK) mean += own_weights[i] * gradients[i];
  }
  mean = reduce_block<Sum>(mean);

  FOR_PACKS_OF_ROW(column, width) {
    Pack own_weights = load(weights + column, width - column);
    Pack gradients = load(gradient + column, width - column);
    FOR_EACH(i, PACK) gradients[i] = own_weights[i] * (gradients[i] - mean);
    store(score_gradient + column, width - column, gradients);
  }
}
