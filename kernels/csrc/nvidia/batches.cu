// The kernels before and after packed.cu's.
#include "../lanes.h"
#include "../scaling.h"
#include "batches.h"

#if GK_ARCH >= 80
// Sorts rows into batches of one expert each. Their order within an expert varies from run to run,
// but no row's result depends on its place.
GK_KERNEL(1024, 1) route(Product p, PackedPlan plan, const void* expert_ids, uint8_t* workspace) {
  const Workspace work(plan, workspace);
  int* const next_place = reinterpret_cast<int*>(dynamic_shared());
  const int thread = thread_index(), threads = block_threads();
  admit_next_kernel();
  await_earlier_kernels();
  for (int i = thread; i <= p.experts; i += threads) next_place[i] = 0;
  for (int i = thread; i < plan.batches; i += threads) work.experts[i] = -1;
  for (int i = thread; i < plan.batches * plan.width; i += threads) work.rows[i].row = -1;
  sync_block();
  for (int row = thread; row < p.rows; row += threads)
    atomic_add(next_place + expert_of(p, expert_ids, row), 1);
  sync_block();
  // The first warp hands out the batches, to 32 experts at a time.
  if (thread < 32)
    GK_NO_UNROLL for (int expert = thread, given = 0; expert - thread <= p.experts; expert += 32) {
      const int count = expert <= p.experts ? ceil_div(next_place[expert], plan.width) : 0;
      const int end = given + running_sum(count);
      if (count) next_place[expert] = (end - count) * plan.width;
      GK_NO_UNROLL for (int batch = end - count; batch < end; batch++) work.experts[batch] = expert;
      given = read_lane(end, 31);
    }
  sync_block();
  for (int row = thread; row < p.rows; row += threads)
    work.rows[atomic_add(next_place + expert_of(p, expert_ids, row), 1)].row = row;
}

// A block fills one place of a batch.
GK_KERNEL(1024, 1)
fill_batches(Product p, PackedPlan plan, const void* input, const void* expert_ids,
             uint8_t* workspace) {
  const Workspace work(plan, workspace);
  const int batch = block_x() / plan.width, words = 16 * ceil_div(p.in_features, SPAN);
  // In this order, so that the product may read weights before its own wait.
  await_earlier_kernels();
  admit_next_kernel();
  if (expert_ids && work.experts[batch] < 0) return;
  const int row = expert_ids ? work.rows[block_x()].row : block_x() < p.rows ? block_x() : -1;

  Float4 x[4] = {};
  const auto load = [&](int word) {
    if (row < 0) return;
    const auto run = [&](int t) { return word / 16 * SPAN + 4 * place(plan.order, t, word % 16); };
    const Activations source{p, input};
    source.finish(source.fetch(row / p.rows_per_input, run), run, x);
  };
  float largest = 0;
  GK_NO_UNROLL for (int word = thread_index(); word < words; word += block_threads()) {
    load(word);
    largest = largest_of(x, largest);
  }
  const int shift = plan.dtype == FLOAT16 ? shift_for(largest, 14) : 0;
  const float factor = power_of_two(shift);
  if (thread_index() == 0) work.rows[block_x()] = {row, power_of_two(-shift)};

  Words<4>* const planes = reinterpret_cast<Words<4>*>(work.values) +
                           Offset(batch) * 2 * words * plan.width + block_x() % plan.width;
  GK_NO_UNROLL for (int word = thread_index(); word < words; word += block_threads()) {
    if (words > block_threads()) load(word);
    GK_UNROLL for (int h = 0; h < 2; h++) {
      Words<4> pairs;
      GK_UNROLL for (int t = 0; t < 4; t++)
        pairs.w[t] = narrow(x[t].v[2 * h] * factor, x[t].v[2 * h + 1] * factor, plan.dtype);
      planes[Offset(2 * word + h) * plan.width] = pairs;
    }
  }
}

// Where blocks shared out the row length, adds their sums in a fixed order. A block of 128 threads
// takes 512 features of a row.
GK_KERNEL(128, 8)
add_splits(Product p, PackedPlan plan, GK_OPERAND_PARAMETERS, uint8_t* workspace) {
  const int pieces = ceil_div(p.out_features, 512), row = block_x() / pieces;
  const int first = block_x() % pieces * 512 + 4 * thread_index();
  const Offset pitch = padded_features(p);
  admit_next_kernel();
  await_earlier_kernels();
  if (first >= p.out_features) return;
  const float* partials = Workspace(plan, workspace).partials + row * pitch + first;
  const int expert = expert_ids ? expert_of(p, expert_ids, row) : 0;
  Float4 parts[MAX_SPLITS];
  GK_UNROLL for (int split = 0; split < MAX_SPLITS; split++)
    parts[split] = split < plan.splits ? at<Float4>(partials + split * pitch * p.rows) : Float4{};
  const Operands o = GK_OPERANDS;
  const Epilogue finish[4] = {{p, o, expert, first}, {p, o, expert, first + 1},
                              {p, o, expert, first + 2}, {p, o, expert, first + 3}};
  Float4 y;
  GK_UNROLL for (int i = 0; i < 4; i++) {
    float sum = 0;
    GK_UNROLL for (int split = 0; split < MAX_SPLITS; split++) sum += parts[split].v[i];
    y.v[i] = finish[i](sum);
  }
  const Offset index = Offset(row) * p.out_features + first;
  if (p.out_features % 4 == 0) store_four(output, index, p.output_dtype, y);
  else GK_UNROLL for (int i = 0; i < 4; i++)
    if (first + i < p.out_features) store_value(output, index + i, p.output_dtype, y.v[i]);
}
#endif
