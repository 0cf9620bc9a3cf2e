#pragma once

#include <ingot/tensor.h>

#include <functional>
#include <string>
#include <vector>

// Cases in the layout of ONNX's backend tests, judged as tools/check.py judges them, but within one process.

namespace ingot::test {

using Tensors = std::vector<Tensor>;
using Inference = std::function<Tensors(const Tensors&)>;
/// From the path of a model.
using Prepare = std::function<Inference(const std::string&)>;

/// The cases in or below the folders, in order of their names.
std::vector<std::string> find_cases(const std::vector<std::string>& folders);

/// Prints a line for each case: its name, then "passed", "skipped", "refused: ..." or "wrong: ...". A last line counts
/// them. Returns whether none was wrong.
bool judge_cases(const std::vector<std::string>& cases, const std::string& precision, const Prepare& prepare);

/// Runs `work` on the command line's words, and turns its verdict or its exception into an exit status.
int exit_status(int argc, char** argv, bool (*work)(std::vector<std::string>));

}  // namespace ingot::test
