// Rotary positions. A thread takes a pack of a head's first half, and the pack of the second half
// that turns with it.
//
// A token has `heads` heads. The first `turned_heads` are turned, and the rest copied: those are
// the values of packed queries, keys and values. `direction` is 1, or -1 for the turn back.

struct Tables {
  const float *cos;
  const float *sin;
  i64 positions;
  i64 half_width;
};

// Without `positions`, each row of `length` tokens counts up from `first_position`.
// A bad position gives NaN.
KERNEL(256) rotary_turn(const Element *x, Element *output, Tables tables, const u32 *positions,
                        i64 first_position, i64 length, i64 tokens, i64 heads, i64 turned_heads,
                        float direction) {
  i64 half_packs = (tables.half_width + PACK - 1) / PACK;
  i64 token = thread_in_grid() / (heads * half_packs);
  if (token >= tokens) return;
  u32 pack_in_token = thread_in_grid() - token * heads * half_packs;
  u32 head = pack_in_token / (u32)half_packs;
  u32 column = pack_in_token % (u32)half_packs * PACK;
  i64 available = tables.half_width - column;

  i64 first = (token * heads + head) * 2 * tables.half_width + column;
  i64 second = first + tables.half_width;
  Pack firsts = load(x + first, available);
  Pack seconds = load(x + second, available);

  if (head < turned_heads) {
    i64 position = positions ? positions[token] : first_position + token % length;
    Pack cos = pack_of(not_a_number());
    Pack sin = cos;
    if (position < tables.positions) {
      cos = load(tables.cos + position * tables.half_width + column, available);
      sin = load(tables.sin + position * tables.half_width + column, available);
    }
    FOR_EACH(i, PACK) {
      float turned_first = firsts[i] * cos[i] - seconds[i] * sin[i] * direction;
      seconds[i] = seconds[i] * cos[i] + firsts[i] * sin[i] * direction;
      firsts[i] = turned_first;
    }
  }
  store(output + first, available, firsts);
  store(output + second, available, seconds);
}
