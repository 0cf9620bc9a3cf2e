#pragma once

#include "compat/nvinfer/network.h"

// The program's objects as the callbacks of one build.

namespace ingot::compat {

/// Batches lie on `device`, in the opt shapes of `profile`.
Calibration calibration_by(nv::IInt8Calibrator& calibrator, const NetworkState& network, const Profile& profile,
                           Device device);
/// The last phase finishes when the callback is destroyed.
ProgressCallback progress_to(Borrowed<nv::IProgressMonitor> monitor);

}  // namespace ingot::compat
