// x times a gate, and perhaps times a second input, `up`. A thread computes one pack.
//
// GATE names the gate: sigmoid_gate, gelu_gate or normal_gate.

struct Gate {
  float value;
  float slope;
};

// Written with e^-|x|, which cannot overflow, and which keeps its digits far into the tails.
INLINE Gate sigmoid_gate(float x) {
  float small = __expf(-fabsf(x));
  float upper = __fdividef(1, 1 + small);
  float lower = small * upper;
  return {x < 0 ? lower : upper, upper * lower};
}

// (1 + tanh u) / 2 is the sigmoid of 2u.
INLINE Gate gelu_gate(float x) {
  constexpr float LINEAR = 1.5957691216057308f;
  constexpr float CUBIC = 0.044715f * LINEAR;
  float cubic = CUBIC * x * x;
  Gate gate = sigmoid_gate(x * (LINEAR + cubic));
  return {gate.value, gate.slope * (LINEAR + 3 * cubic)};
}

INLINE Gate normal_gate(float x) {
  constexpr float ROOT_OF_HALF = 0.7071067811865476f;
  constexpr float PEAK_DENSITY = 0.3989422804014327f;
  return {0.5f * erfcf(-x * ROOT_OF_HALF), PEAK_DENSITY * __expf(-0.5f * x * x)};
}

KERNEL(256) activation_forward(const Element *x, const Element *up, Element *output, i64 count) {
  i64 first = thread_in_grid() * PACK;
  i64 available = count - first;
  if (available <= 0) return;

  Pack inputs = load(x + first, available);
  Pack factors = up ? load(up + first, available) : pack_of(1);
  Pack outputs;
  FOR_EACH(i, PACK) outputs[i] = inputs[i] * GATE(inputs[i]).value * factors[i];
  store(output + first, available, outputs);
}

KERNEL(256) activation_backward(const Element *x, const Element *up, const Element *gradient,
                                Element *x_gradient, Element *up_gradient, i64 count) {
  i64 first = thread_in_grid() * PACK;
  i64 available = count - first;
  if (available <= 0) return;

  Pack inputs = load(x + first, available);
  Pack gradients = load(gradient + first, available);
  Pack factors = up ? load(up + first, available) : pack_of(1);
  Pack x_gradients;
  Pack up_gradients;
  FOR_EACH(i, PACK) {
    Gate gate = GATE(inputs[i]);
    x_gradients[i] = gradients[i] * factors[i] * (gate.value + inputs[i] * gate.slope);
    up_gradients[i] = gradients[i] * inputs[i] * gate.value;
  }
  store(x_gradient + first, available, x_gradients);
  if (up) store(up_gradient + first, available, up_gradients);
}
