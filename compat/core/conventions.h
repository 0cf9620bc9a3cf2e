#pragma once

#include <ingot/ingot.h>

// TensorRT's conventions in Ingot's terms, shared by `ingot exec` and the C++ layer.

namespace ingot::compat {

/// The CPU if INGOT_DEVICE says so, and otherwise a GPU: the one with that ordinal, or for 0 the one that it names.
Device choose_device(int ordinal);

/// The precisions that a build may use besides fp32.
struct AllowedPrecisions {
  bool tf32 = true;
  bool fp16 = false;
  bool bf16 = false;
  bool int8 = false;
  bool fp8 = false;

  /// An engine has one precision, so this is the narrowest.
  Precision narrowest() const;
};

/// The range of each input, by name.
using Profile = std::map<std::string, ShapeRange>;

/// For each input, one range that covers all the profiles. Its opt shape is from the first profile with that input.
Profile covering_profile(const std::vector<Profile>& profiles);

/// With -1 for each size that is not fixed.
Shape declared_shape(const TensorInfo& info);

}  // namespace ingot::compat
