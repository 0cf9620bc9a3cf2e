#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ingot {

/// XXH3. Engine files store it, so it may never change.
uint64_t hash_bytes(std::string_view bytes);

/// 128 bits of XXH3 in hexadecimal, for keys that stand in for their content.
std::string digest(std::string_view bytes);

constexpr uint64_t hash_combine(uint64_t seed, uint64_t value) {
  const uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15 + 0x632be59bd9b4e019;
  return mixed ^ mixed >> 29;
}

}  // namespace ingot
