// A recurrent layer. At each time, a task takes some sequences of one direction through every gate of a panel of
// units. A thread keeps the same tasks, so its part of the weights stays in its cache.

#include <algorithm>
#include <array>

#include "backends/cpu/interpreter/scalar_loops.h"
#include "backends/cpu/routines/panels.h"
#include "backends/cpu/routines/routines.h"
#include "base/data_type.h"
#include "base/io/bytes.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_block_sequences = 8 * tile_rows;

/// `count` elements from `first` on, as floats: where they are, or else in `spare`.
const float* as_floats(DataType type, const void* elements, int64_t first, int64_t count, float* spare) {
  const void* const start = static_cast<const std::byte*>(elements) + first * size_of(type);
  if (type == DataType::float32) return static_cast<const float*>(start);
  widening_loop(type)(spare, &start, count);
  return spare;
}

/// The weights as a matrix for each gate of each direction, in panels.
class GatePanels {
 public:
  GatePanels(const Step& step, const Sizes& sizes)
      : type_(step.inputs[1].element), units_(evaluate(step.inputs[1].shape[2], sizes)) {
    const int64_t matrices = evaluate(step.inputs[1].shape[0], sizes) * std::get<op::Recurrent>(step.work).gates();
    layout_ = {.batches = matrices, .k_size = units_, .columns = units_};
  }

  const MatrixLayout& layout() const { return layout_; }
  int64_t offset_of(int64_t matrix, int64_t panel) const {
    return (matrix * layout_.padded_columns() + layout_.first_column(panel)) * units_;
  }
  /// The panels, and the room that packing them takes.
  size_t bytes() const { return (offset_of(layout_.batches, 0) + tile_loops().panel_width * units_) * sizeof(float); }

  void pack(const void* weights, float* to) const {
    for (int64_t matrix = 0; matrix < layout_.batches; ++matrix) {
      for (int64_t panel = 0; panel < layout_.panel_count(); ++panel) {
        const int64_t first = matrix * units_ + layout_.first_column(panel), columns = layout_.columns_in(panel);
        const float* rows =
            as_floats(type_, weights, first * units_, columns * units_, to + offset_of(layout_.batches, 0));
        tile_loops().pack(to + offset_of(matrix, panel), rows, 1, units_, units_, columns);
      }
    }
  }

 private:
  DataType type_;
  int64_t units_;
  MatrixLayout layout_;
};

/// The arithmetic of a cell, on a run of units.
class Cell {
 public:
  explicit Cell(op::Recurrent::Cell kind) : kind_(kind) {}

  /// `x` is the input's share of each gate, and `gates` the hidden state's, which is overwritten.
  void advance(std::span<const float* const> x, Rows<float> gates, const float* hidden, float* next, float* memory,
               int64_t count) const {
    const auto map = [count](Loop loop, float* to, const float* a, const float* b = nullptr) {
      const void* const arguments[] = {a, b};
      loop(to, arguments, count);
    };
    const auto open = [&](int gate, Loop activation, float* to) {
      map(add_, gates[gate], gates[gate], x[gate]);
      map(activation, to, gates[gate]);
    };
    switch (kind_) {
      case op::Recurrent::Cell::tanh: return open(0, tanh_, next);
      case op::Recurrent::Cell::relu: return open(0, relu_, next);
      case op::Recurrent::Cell::gru:
        // With the candidate c and the update gate z, the state becomes (c - z c) + z h.
        for (const int gate : {0, 1}) open(gate, sigmoid_, gates[gate]);
        map(mul_, gates[2], gates[2], gates[1]);
        open(2, tanh_, gates[2]);
        map(mul_, gates[1], gates[0], gates[2]);
        map(sub_, gates[2], gates[2], gates[1]);
        map(mul_, gates[0], gates[0], hidden);
        return map(add_, next, gates[2], gates[0]);
      case op::Recurrent::Cell::lstm:
        for (const int gate : {0, 1, 2, 3}) open(gate, gate < 3 ? sigmoid_ : tanh_, gates[gate]);
        map(mul_, gates[0], gates[0], gates[3]);
        map(mul_, gates[2], gates[2], memory);
        map(add_, memory, gates[2], gates[0]);
        map(tanh_, gates[0], memory);
        return map(mul_, next, gates[1], gates[0]);
    }
  }

 private:
  static Loop loop(Function function) { return vector_loops().float_loop(function); }

  op::Recurrent::Cell kind_;
  Loop add_ = loop(Function::add), sub_ = loop(Function::sub), mul_ = loop(Function::mul);
  Loop sigmoid_ = loop(Function::sigmoid), tanh_ = loop(Function::tanh), relu_ = loop(Function::relu);
};

class RecurrentLaunch final : public Launch {
 public:
  /// `packed` is null unless the weights are fixed.
  RecurrentLaunch(const Step& step, const float* packed, CpuQueue& queue, const Sizes& sizes)
      : how_(std::get<op::Recurrent>(step.work)),
        cell_(how_.cell),
        x_type_(step.inputs[0].element),
        steps_(evaluate(step.inputs[0].shape[0], sizes)),
        batch_(evaluate(step.inputs[0].shape[1], sizes)),
        directions_(evaluate(step.inputs[0].shape[2], sizes)),
        weights_(step, sizes),
        packed_(packed),
        units_(weights_.layout().columns),
        state_size_(batch_ * directions_ * units_),
        panels_(weights_.layout().panel_count()),
        team_(queue.team_for(static_cast<double>((batch_ + 2) * directions_ * how_.gates() * units_ * units_) / 32)),
        blocks_(batch_, {most_block_sequences}, directions_ * panels_, team_.size()) {
    per_thread_.add_floats((blocks_.most_rows() + 1) * how_.gates() * tile_loops().panel_width);
    layout_.add(team_.size() * per_thread_.bytes());
    for (size_t& offset : hidden_offsets_) offset = layout_.add_floats(state_size_);
    weights_offset_ = layout_.add(packed != nullptr ? 0 : weights_.bytes());
  }

  size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const Operands& operands) override {
    const float* weights = packed_ != nullptr ? packed_ : part_at<float>(operands.workspace, weights_offset_);
    if (packed_ == nullptr) weights_.pack(operands.inputs[1], part_at<float>(operands.workspace, weights_offset_));
    const auto* start = static_cast<const float*>(operands.inputs[3]);
    float* const final_states = static_cast<float*>(operands.outputs[0]) + steps_ * state_size_;
    std::copy_n(start, how_.states() * state_size_, final_states);

    const float* hidden = start;
    for (int64_t trip = 0; trip < steps_; ++trip) {
      const Trip now = {trip, weights, hidden, part_at<float>(operands.workspace, hidden_offsets_[trip % 2])};
      team_.share_out(directions_ * panels_ * blocks_.count(), [&](Share share) {
        auto* scratch = part_at<float>(operands.workspace, share.thread * per_thread_.bytes());
        // Going back and forth starts with the weights that are still in the cache, if not all fit.
        for (int64_t i = 0; i < share.end - share.begin; ++i) {
          run_task(operands, now, trip % 2 == 0 ? share.begin + i : share.end - 1 - i, scratch);
        }
      });
      hidden = now.next;
    }
    std::copy_n(hidden, state_size_, final_states);
  }

 private:
  struct Trip {
    int64_t number;
    const float* weights;
    const float* hidden;
    float* next;
  };

  void run_task(const Operands& operands, const Trip& trip, int64_t task, float* scratch) const {
    const int64_t block = task % blocks_.count(), panel = task / blocks_.count() % panels_;
    const int64_t direction = task / blocks_.count() / panels_, first = blocks_.first_row(block);
    const int64_t first_unit = weights_.layout().first_column(panel), count = weights_.layout().columns_in(panel);
    const int64_t time = how_.reverses_last && direction == directions_ - 1 ? steps_ - 1 - trip.number : trip.number;
    const int64_t width = tile_loops().panel_width, gates = how_.gates();
    const auto sequence_of = [&](int64_t row) { return (first + row) * directions_ + direction; };

    std::array<const float*, most_block_sequences> addresses;
    const std::span rows(addresses.data(), blocks_.rows_in(block));
    for (int64_t row = 0; row < std::ssize(rows); ++row) rows[row] = trip.hidden + sequence_of(row) * units_;
    const Rows<float> sums = {scratch + gates * width, gates * width};
    const RowSegment all_units = {0, units_};
    static constexpr Epilogue adds_bias = {.has_bias = true};
    for (int64_t gate = 0; gate < gates; ++gate) {
      const int64_t matrix = direction * gates + gate;
      const float* bias = static_cast<const float*>(operands.inputs[2]) + matrix * units_ + first_unit;
      tile_loops().multiply({rows,
                             {&all_units, 1},
                             trip.weights + weights_.offset_of(matrix, panel),
                             count,
                             {sums.from(0, gate * width), &adds_bias, bias}});
    }

    auto* const result = static_cast<float*>(operands.outputs[0]);
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      const int64_t place = sequence_of(row) * units_ + first_unit;
      float* const output = result + time * state_size_ + place;
      if (time >= static_cast<const int64_t*>(operands.inputs[4])[first + row]) {
        std::copy_n(trip.hidden + place, count, trip.next + place);
        std::fill_n(output, count, 0.0F);
        continue;
      }
      std::array<const float*, 4> x = {};
      for (int64_t gate = 0; gate < gates; ++gate) {
        const int64_t offset = (time * state_size_ + sequence_of(row) * units_) * gates + gate * units_ + first_unit;
        x[gate] = as_floats(x_type_, operands.inputs[0], offset, count, scratch + gate * width);
      }
      float* const memory = result + (steps_ + how_.states() - 1) * state_size_ + place;
      cell_.advance(x, {sums[row], width}, trip.hidden + place, trip.next + place, memory, count);
      std::copy_n(trip.next + place, count, output);
    }
  }

  op::Recurrent how_;
  Cell cell_;
  DataType x_type_;
  int64_t steps_;
  int64_t batch_;
  int64_t directions_;
  GatePanels weights_;
  const float* packed_;
  int64_t units_;
  int64_t state_size_;
  int64_t panels_;
  Team team_;
  RowBlocks blocks_;
  WorkspaceLayout per_thread_;
  WorkspaceLayout layout_;
  std::array<size_t, 2> hidden_offsets_ = {};
  size_t weights_offset_ = 0;
};

class RecurrentRoutine final : public Routine {
 public:
  explicit RecurrentRoutine(const LoadRequest& request) : step_(request.step) {
    if (!is_fixed(step_.inputs[1])) return;
    const GatePanels weights(step_, {});
    packed_ = allocate_host(weights.bytes());
    weights.pack(request.constants[1], static_cast<float*>(packed_.get()));
  }

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<RecurrentLaunch>(step_, static_cast<const float*>(packed_.get()), CpuQueue::of(queue),
                                             sizes);
  }

 private:
  Step step_;
  std::shared_ptr<void> packed_;
};

}  // namespace

std::unique_ptr<Routine> load_recurrent(const LoadRequest& request) {
  return std::make_unique<RecurrentRoutine>(request);
}

}  // namespace ingot::cpu
