// One thread walks one of a screen's tests under LANES permutations, which it draws as it goes.
// An entry is a run of one test's permutations, and takes `width` neighbouring threads.

#define EACH_LANE _Pragma("unroll") for (int lane = 0; lane < LANES; ++lane)

// One stratum's samples that a group still wants, under each permutation.
struct alignas(16) Wanted {
  unsigned of[LANES];
};

// Write the scores if `scores` is given. Otherwise flag those that reach the thresholds.
extern "C" __global__ void __launch_bounds__(THREADS) draw_groups(
    const float* __restrict__ expected,  // [test][n_steps], as are the next three
    const float* __restrict__ masses,
    const int* __restrict__ opens,
    const int* __restrict__ strata,
    const float* __restrict__ coefficients,  // [test][n_steps][CHANNELS]
    const int* __restrict__ lengths,
    const unsigned* __restrict__ quotas,  // [test][n_strata]
    const unsigned* __restrict__ seeds,
    const unsigned* __restrict__ salts,
    const int* __restrict__ first_salts,
    const unsigned* __restrict__ shares,
    const long long* __restrict__ tests,  // [entry], as are the next three
    const long long* __restrict__ starts,
    const long long* __restrict__ stops,
    const float* __restrict__ thresholds,
    long long n_entries,
    int width,
    int n_steps,
    int n_strata,
    unsigned* __restrict__ scratch,    // [n_strata][the grid's threads][LANES]
    float* __restrict__ scores,        // [entry][width][LANES]
    unsigned char* __restrict__ flags  // [entry][width], with one bit for each lane
) {
  static_assert(LANES == 8, "A lane is one bit of a byte.");
  const long long thread = (long long)blockIdx.x * THREADS + threadIdx.x;
  const long long n_threads = (long long)gridDim.x * THREADS;
  Wanted* by_stratum = STRATIFIED ? (Wanted*)scratch + thread : nullptr;

  for (long long place = thread; place < n_entries * width; place += n_threads) {
    const long long entry = place / width, test = tests[entry];
    const long long first = starts[entry] + place % width * LANES, left = stops[entry] - first;
    if (left <= 0) continue;
    unsigned keys[LANES];
    EACH_LANE permutation_key(seeds[test], (unsigned)(first + lane), keys + lane);
    Wanted wanted;
    for (int stratum = 0; stratum < (STRATIFIED ? n_strata : 1); ++stratum) {
      EACH_LANE wanted.of[lane] = quotas[test * n_strata + stratum];
      if (STRATIFIED) by_stratum[stratum * n_threads] = wanted;
    }

    float picked[LANES] = {}, totals[LANES][CHANNELS] = {};
    const long long last = test * n_steps + lengths[test] - 1;  // It adds nothing.
#pragma unroll 2
    for (long long at = test * n_steps; at < last; ++at) {
      const int stratum = STRATIFIED ? strata[at] : 0, open = opens[at];
      if (STRATIFIED) wanted = by_stratum[stratum * n_threads];
      if (STRATIFIED && masses[at] > 1.0f) {  // A stratum's zeros take whatever is still wanted.
        EACH_LANE picked[lane] += (float)wanted.of[lane];
      } else {
        const unsigned salt = salts[(STRATIFIED ? first_salts[stratum] : 0) + open];
        const unsigned share = shares[open];
        EACH_LANE {
          picked_after(keys[lane], salt, share, wanted.of[lane], picked[lane], picked + lane);
          wanted_after(keys[lane], salt, share, wanted.of[lane], picked[lane], wanted.of + lane);
        }
        if (STRATIFIED) by_stratum[stratum * n_threads] = wanted;
      }
      const float* factors = coefficients + at * CHANNELS;
      EACH_LANE step(picked[lane] - expected[at], totals[lane], factors, totals[lane]);
    }

    unsigned reached = 0;
    EACH_LANE {
      float score;
      finish(1.0f, totals[lane], &score);
      if (scores) scores[place * LANES + lane] = score;
      else if (lane < left && score >= thresholds[entry]) reached |= 1u << lane;
    }
    if (!scores) flags[place] = reached;
  }
}
