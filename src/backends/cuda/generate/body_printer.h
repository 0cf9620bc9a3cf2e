#pragma once

#include "backends/cuda/generate/lanes.h"
#include "backends/cuda/generate/writer.h"

namespace ingot::cuda {

/// Prints a kernel's instructions on demand, for the position that a schedule has put in its counters.
///
/// Register 3 becomes the variable `r3`: an array with an element a lane if it differs between lanes, else a scalar.
/// A thread has several positions, its items. It fetches for all of them before it computes with any, since the
/// compiler may not move a load above a store.
class BodyPrinter {
 public:
  /// The positions of one thread. `locate` declares the counters, given `int item`.
  struct Items {
    int count = 1;
    std::function<void()> locate;
  };

  BodyPrinter(KernelWriter& writer, const Problem& problem, const Position& position, VectorLanes lanes);

  const VectorizedKernel& kernel() const { return kernel_; }

  /// What is computed within a block is forgotten after it.
  void open(const std::string& header);
  void close();
  void for_each_item(const Items& items, const std::function<void()>& print);

  /// The registers that are needed for `wanted` and not at hand, in order, themselves included. Stores count.
  Registers missing(const Registers& wanted) const;
  void compute(const Registers& wanted);
  /// Performs these Loads for each item, and keeps the results for later loops over the same items.
  void fetch(const Registers& loads, const Items& items);
  /// Asks the cache for these Loads, which need no data.
  void prefetch(const Registers& loads);
  /// Computes the operands of these Stores, and performs them if `condition`, which may be empty, holds.
  void store(const Registers& stores, const std::string& condition);

  /// Says where a register is found. The text may use `lane` if the register varies.
  void provide(Register r, std::string text, bool is_element);
  /// A register's value, in the lane `lane` if it varies.
  std::string value(Register r) const;
  /// A loaded register as it was in memory.
  std::string element(Register r) const { return slots_[r].text; }
  /// What makes a statement run once a lane, if `needed`.
  std::string each_lane(bool needed) const;

 private:
  struct RegisterText {
    std::string text = {};    // Empty while the register is not at hand.
    std::string vector = {};  // For a Load that differs between lanes: the whole vector.
    bool is_element = false;  // It has the type in memory, not the register's.
  };

  void print(Register r);
  void print_load(Register r, const std::string& target);
  void print_store(Register r);
  void print_statement(Register r, const std::function<std::string()>& statement);
  void note_load(Register r, const std::string& variable);
  std::string load_type(Register r) const;
  std::string result_text(Register r);
  std::string apply_text(const kernel::Apply& apply, DataType type);
  std::string all_hold(const std::vector<Expr>& conditions);

  KernelWriter& writer_;
  VectorizedKernel kernel_;
  bool may_approximate_;
  std::vector<RegisterText> slots_;
  std::vector<std::vector<RegisterText>> outer_slots_;
};

}  // namespace ingot::cuda
