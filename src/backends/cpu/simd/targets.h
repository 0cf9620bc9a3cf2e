#pragma once

// Comes before Highway's headers. It leaves AVX-512, AVX2, NEON and the baseline: the other instruction sets would
// add much to the build and nothing to these loops. They are named by their bits, as older releases lack some names.

#define HWY_DISABLED_TARGETS (0xffLL /* AVX-512's extensions */ | 0x3LL << 11 /* SSE4 */ | 0xfLL << 24 /* SVE */)
