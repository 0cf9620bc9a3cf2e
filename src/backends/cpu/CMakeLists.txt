find_package(hwy CONFIG QUIET)
if(NOT hwy_FOUND)
  message(WARNING "Building without the CPU back end: it needs Highway (libhwy-dev)")
  return()
endif()

ingot_component(cpu_simd simd ingot_graph hwy::hwy)
# Fusing is left to the source, so that a result does not depend on where in a vector loop it falls.
target_compile_options(ingot_cpu_simd PRIVATE -ffp-contract=off -fno-trapping-math -fopenmp-simd)
# Vectorising the tiles' address arithmetic would take registers from their accumulators.
set_source_files_properties(simd/tiles.cpp simd/dot_tiles.cpp simd/depthwise.cpp
                            PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
# Each file includes itself once for every instruction set, so they cannot share a unit.
set_target_properties(ingot_cpu_simd PROPERTIES UNITY_BUILD OFF)

ingot_component(cpu_interpreter "interpreter;threads" ingot_cpu_simd ingot_plan)
ingot_component(cpu_routines "routines;routines/ordered;routines/winograd" ingot_cpu_interpreter)

# Kernels are optimised in any build, but with sanitizers the higher levels take minutes to compile.
target_compile_options(ingot_cpu_simd PRIVATE $<IF:$<CONFIG:Sanitized>,-O1,-O3>)
target_compile_options(ingot_cpu_interpreter PRIVATE $<IF:$<CONFIG:Sanitized>,-O1,-O2>)
target_compile_options(ingot_cpu_routines PRIVATE $<IF:$<CONFIG:Sanitized>,-O1,-O2>)

ingot_module(cpu backend.cpp ingot_cpu_routines)
