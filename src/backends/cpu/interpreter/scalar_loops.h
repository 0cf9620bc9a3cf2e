#pragma once

#include "backends/cpu/simd/loops.h"

// Loops for every function and type, in vector form where there is one.

namespace ingot::cpu {

bool is_8bit_integer(DataType type);
/// What registers hold elements of `type` as: float32, float64, boolean, int32, int64 or uint64.
/// int8 and uint8 are held as float32, since they are mostly quantised values that are only moved, compared or scaled.
DataType register_type(DataType type);

/// From an element as it is stored to its register type, and back, which rounds or wraps.
Loop widening_loop(DataType type);
Loop narrowing_loop(DataType type);

/// Between two register types, or from int32 to its low byte, as uint8.
Loop conversion_loop(DataType from, DataType to);
/// On arguments of a register type. An integer result may still need wrapping. Not for `cast` and `bitcast`.
/// It also takes the int8 and uint8 that `ElementLoops` does.
Loop function_loop(Function function, DataType type);
LineReducer line_reducer(Reduction reduction, DataType type);
/// Of int64 indices, rounding down. Dividing by 0 gives 0.
Loop floor_div_loop();

}  // namespace ingot::cpu
