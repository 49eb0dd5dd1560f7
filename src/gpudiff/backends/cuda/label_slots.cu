// One thread draws one permutation of one pattern, as shuffle.labellings does.
// Permutations lie in slabs of `width`, so that the labels which a walk reads are close together.

extern "C" __global__ void __launch_bounds__(THREADS) label_slots(
    const float* __restrict__ quotas,
    const float* __restrict__ pools,
    const float* __restrict__ all_ways,
    const unsigned* __restrict__ salts,
    const unsigned* __restrict__ keys,
    unsigned first_number,
    int n_patterns,
    int n_groups,
    int n_slots,
    int width,
    unsigned char* __restrict__ labels  // [slab][pattern][slot][width]
) {
  const long long thread = (long long)blockIdx.x * THREADS + threadIdx.x;
  const long long pattern = thread / width;
  if (pattern >= n_patterns) return;
  const int place = thread % width, permutation = blockIdx.y * width + place;
  const long long sheet = (long long)blockIdx.y * n_patterns + pattern;
  labels += sheet * n_slots * width + place;

  const unsigned key = keys[permutation];
  const bool listed = all_ways[pattern] > 0.0f;
  // In the order that unrank returns them. draw returns the last three.
  enum { RANK, WAYS, LABEL, WANTED, OPEN };
  float state[] = {(float)(first_number + permutation), all_ways[pattern], 0.0f, 0.0f, 0.0f};
  for (int group = 0; group < n_groups - 1; ++group) {
    const long long pass = (pattern * (n_groups - 1) + group) * n_slots;
    const float offer = group;
    state[WANTED] = state[OPEN] = 0.0f;
#pragma unroll 4
    for (long long slot = 0; slot < n_slots; ++slot) {
      const float label = group ? (float)labels[slot * width] : 0.0f;
      const float wanted = state[WANTED] + quotas[pass + slot];
      const float open = state[OPEN] + pools[pass + slot];
      float chance;
      uniform(key, salts[(long long)group * n_slots + slot], &chance);
      if (listed) {
        unrank(state[RANK], state[WAYS], offer, label, wanted, open, state);
      } else {
        draw(chance, offer, label, wanted, open, state + LABEL);
      }
      labels[slot * width] = (unsigned char)state[LABEL];
    }
  }
}
