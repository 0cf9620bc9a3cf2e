#pragma once

// What every kernel of ours includes. NVRTC has no headers, so nothing here comes from the CUDA toolkit.
