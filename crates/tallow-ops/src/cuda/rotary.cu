// Rotary positions. A thread takes a pack of pairs: a pack of a head's first half and the pack of
// the second half that turns with it, or two neighbouring packs where pairs are interleaved.
//
// A token has `heads` heads. The first `turned_heads` are turned, and the rest copied: those are
// the values of packed queries, keys and values. `direction` is 1, or -1 for the turn back.

struct Tables {
  const float *cos;
  const float *sin;
  i64 positions;
  i64 half_width;
  i64 is_interleaved;
};

struct Pairs {
  Pack firsts;
  Pack seconds;
};

// Of a head, the pairs from number `first_pair` on.
INLINE Pairs load_pairs(const Element *head, u32 first_pair, const Tables &tables) {
  i64 available = tables.half_width - first_pair;
  if (!tables.is_interleaved) {
    return {load(head + first_pair, available),
            load(head + tables.half_width + first_pair, available)};
  }
  Pairs pairs;
  FOR_EACH(part, 2) {
    Pack mixed = load(head + 2 * first_pair + part * PACK, 2 * available - part * PACK);
    FOR_EACH(i, PACK / 2) {
      pairs.firsts[part * PACK / 2 + i] = mixed[2 * i];
      pairs.seconds[part * PACK / 2 + i] = mixed[2 * i + 1];
    }
  }
  return pairs;
}

INLINE void store_pairs(Element *head, u32 first_pair, const Tables &tables, const Pairs &pairs) {
  i64 available = tables.half_width - first_pair;
  if (!tables.is_interleaved) {
    store(head + first_pair, available, pairs.firsts);
    store(head + tables.half_width + first_pair, available, pairs.seconds);
    return;
  }
  FOR_EACH(part, 2) {
    Pack mixed;
    FOR_EACH(i, PACK / 2) {
      mixed[2 * i] = pairs.firsts[part * PACK / 2 + i];
      mixed[2 * i + 1] = pairs.seconds[part * PACK / 2 + i];
    }
    store(head + 2 * first_pair + part * PACK, 2 * available - part * PACK, mixed);
  }
}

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

  i64 head_start = (token * heads + head) * 2 * tables.half_width;
  Pairs pairs = load_pairs(x + head_start, column, tables);

  if (head < turned_heads) {
    i64 position = positions ? positions[token] : first_position + token % length;
    Pack cos = pack_of(not_a_number());
    Pack sin = cos;
    if (position < tables.positions) {
      cos = load(tables.cos + position * tables.half_width + column, available);
      sin = load(tables.sin + position * tables.half_width + column, available);
    }
    FOR_EACH(i, PACK) {
      float first = pairs.firsts[i];
      float second = pairs.seconds[i];
      pairs.firsts[i] = first * cos[i] - second * sin[i] * direction;
      pairs.seconds[i] = second * cos[i] + first * sin[i] * direction;
    }
  }
  store_pairs(output + head_start, column, tables, pairs);
}
