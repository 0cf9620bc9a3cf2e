#include "tune/tactic_patterns.h"

#include <algorithm>

#include "base/text.h"

namespace ingot {
namespace {

/// One name of each form. Back ends cannot be asked, since the one that a pattern is meant for may not be installed.
/// tests/cli/test_build.py holds the list to their sources.
constexpr std::string_view example_tactics =
    "cublaslt/algo21_tile15_stages12_split1_cluster0_option0 cublaslt/heuristic "
    "cudnn/attention cudnn/eng41_k2=0 cudnn/fused_eng41_k2=0 cudnn/heuristic plugin/cpu plugin/cuda plugin/host "
    "ingot/attention ingot/depthwise ingot/float_sums ingot/gemm ingot/gemm_short_k ingot/int8_depthwise "
    "ingot/int8_gemm ingot/int8_gemm_sdot ingot/winograd_1d "
    "ingot/int8_gemm_vnni ingot/interpreter ingot/plain ingot/scan ingot/scatter ingot/nms ingot/top_k "
    "ingot/linear ingot/linear_mma ingot/cached_attention ingot/cached_attention_mma "
    "ingot/int8_gemm_amx ingot/bf16_gemm ingot/bf16_gemm_amx ingot/winograd_2x2 ingot/winograd_4x4 "
    "ingot/columns_32x4 ingot/rows_32x4 ingot/pointwise_256x4 ingot/split_16 ingot/transpose_32x32 "
    "ingot/scatter_by_line ingot/scatter_by_claims ingot/scan_by_parts ingot/scan_by_block ingot/scan_by_thread "
    "ingot/depthwise_4x8 ingot/patch_8x16_warps4 "
    "ingot/window_repeat4 "
    "ingot/simt_attention ingot/simt_64x64_split2 ingot/mma_128x128_split2_warps8 "
    "ingot/flash_64x64_warps4x1_skipping "
    "ingot/wgmma_128x128_split2 ingot/wgmma_128x128_alone ingot/wgmma_128x128_persistent_paired_tail "
    "ingot/wgmma_128x128_pingpong_paired_tail ingot/wgmma_flash_128x128_rounds2_skipping "
    "ingot/recurrent ingot/recurrent_cluster ingot/recurrent_steps ingot/wgmma_pipelined_192x128_turns_skipping "
    "ingot/moments_16 ingot/wgmma_halo_16x16x32_statistics ingot/wgmma_chain_128x2 ingot/apart ingot/split_keys";

constexpr const char* decimal_digits = "0123456789";

/// With each number replaced by 0.
std::string without_numbers(std::string text) {
  for (size_t at = text.find_first_of(decimal_digits); at < text.size();
       at = text.find_first_of(decimal_digits, at + 1)) {
    text.replace(at, text.find_first_not_of(decimal_digits, at) - at, "0");
  }
  return text;
}

/// The numbers in a name vary, and the parts that follow the first of them come and go.
bool may_match(const std::string& glob, const std::string& example) {
  if (matches_glob(glob, example)) return true;
  const std::string name = without_numbers(example);
  const std::string pattern = without_numbers(glob);
  const size_t first_number = name.find('0');
  const bool has_fixed_numbers =
      example.starts_with("ingot/int8") || example.starts_with("ingot/bf16") || example.starts_with("ingot/winograd");
  if (first_number == std::string::npos || has_fixed_numbers) return false;
  for (size_t end = first_number + 1; end <= name.size(); ++end) {
    if ((end == name.size() || name[end] == '_') && matches_glob(pattern, name.substr(0, end))) return true;
  }
  return pattern.starts_with(name.substr(0, first_number + 1));
}

}  // namespace

void warn_of_idle_exclusions(const std::vector<std::string>& globs, const Reporter& reporter) {
  const std::vector<std::string> examples = split(example_tactics, ' ');
  for (const std::string& glob : globs) {
    if (std::ranges::any_of(examples, [&](const std::string& name) { return may_match(to_lower(glob), name); }))
      continue;
    reporter.warning(
        "the pattern {} matches no tactic, so it excludes nothing; it must cover a whole name, as 'cudnn/*' and "
        "'*wgmma*' do, and `ingot inspect` lists the names",
        quote(glob));
  }
}

}  // namespace ingot
