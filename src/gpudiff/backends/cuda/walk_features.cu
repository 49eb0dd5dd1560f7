// One thread walks one feature under four permutations, whose weights come in one 16-byte load.
// A warp shares its feature's rows and coefficients, and a block shares one slab of weights.

#define EACH_LANE _Pragma("unroll") for (int lane = 0; lane < LANES; ++lane)
#define EACH_CHANNEL _Pragma("unroll") for (int channel = 0; channel < CHANNELS; ++channel)

// Sums restart after this many steps, so float32 stays accurate over a million samples.
constexpr int STRETCH = 512;
constexpr float NO_SCORE = -1.0f, LARGEST = 3.4028234e38f;

struct alignas(LANES * sizeof(float)) Lanes {
  float of[LANES];
};

// Raise `scores` to this contrast's if they are given. Otherwise count those that reach the
// thresholds. A feature whose threshold is infinite has retired.
extern "C" __global__ void __launch_bounds__(THREADS) walk_features(
    const int* __restrict__ rows,
    const float* __restrict__ signs,
    const float* __restrict__ coefficients,
    const int* __restrict__ lengths,
    const int* __restrict__ patterns,
    const float* __restrict__ all_ways,
    const float* __restrict__ weights,
    const float* __restrict__ squares,
    const float* __restrict__ scales,
    const long long* __restrict__ features,
    const float* __restrict__ thresholds,
    int contrast,
    int n_contrasts,
    int n_features,
    int n_steps,
    int n_patterns,
    int n_rows,
    int width,
    unsigned first_number,
    int n_permutations,
    long long first_column,
    long long n_columns,
    float* __restrict__ scores,  // [n_features][n_columns]
    unsigned long long* __restrict__ counts
) {
  const int threads_each = width / LANES;
  const long long thread = (long long)blockIdx.x * THREADS + threadIdx.x;
  const long long entry = thread / threads_each;
  const int first_lane = thread % threads_each * LANES;
  const int permutation = blockIdx.y * width + first_lane;
  if (entry >= n_features || permutation >= n_permutations) return;
  if (thresholds && thresholds[entry] > LARGEST) return;
  const long long feature = features[entry], pattern = patterns[feature];
  const long long sheet = (long long)blockIdx.y * n_patterns + pattern;
  weights += sheet * n_rows * width + first_lane;
  rows += feature * n_steps;
  if (SIGNED) signs += feature * n_steps;
  coefficients += feature * n_steps * CHANNELS;

  const int length = lengths[feature];
  float base[LANES] = {}, totals[LANES][CHANNELS] = {};
  for (int start = 0; start < length; start += STRETCH) {
    const int stop = min(start + STRETCH, length);
    float recent[LANES] = {}, parts[LANES][CHANNELS] = {};
#pragma unroll 4
    for (int at = start; at < stop; ++at) {
      const Lanes own = *(const Lanes*)(weights + (long long)rows[at] * width);
      const float sign = SIGNED ? signs[at] : 1.0f;
      float factors[CHANNELS];
      EACH_CHANNEL factors[channel] = coefficients[at * CHANNELS + channel];
      EACH_LANE {
        recent[lane] += sign * own.of[lane];
        step(base[lane] + recent[lane], parts[lane], factors, parts[lane]);
      }
    }
    EACH_LANE {
      base[lane] += recent[lane];
      merge(totals[lane], parts[lane], totals[lane]);
    }
  }

  const float ways = all_ways[pattern], scale = scales[pattern * n_contrasts + contrast];
  unsigned long long reached = 0;
  EACH_LANE {
    const int at = permutation + lane;
    float score;
    finish(squares[sheet * width + first_lane + lane], totals[lane], &score);
    score = ways > 0.0f && (float)(first_number + at) >= ways ? NO_SCORE : score * scale;
    if (at >= n_permutations) continue;
    const long long column = entry * n_columns + first_column + at;
    if (!scores) reached += score >= thresholds[entry];
    else if (score > scores[column]) scores[column] = score;
  }
  if (reached) atomicAdd(counts + entry, reached);
}
