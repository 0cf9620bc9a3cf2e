#pragma once

#include "compat/nvinfer/network.h"

// Adapts the program's calibrator and progress monitor to Ingot's callbacks.

namespace ingot::compat {

/// Batches lie on `device`, in the opt shapes of `profile`.
Calibration calibration_by(nv::IInt8Calibrator& calibrator, const NetworkState& network, const Profile& profile,
                           Device device);
/// The last phase finishes when the callback is destroyed.
ProgressCallback progress_to(Borrowed<nv::IProgressMonitor> monitor);

}  // namespace ingot::compat
