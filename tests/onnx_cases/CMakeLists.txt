find_package(nlohmann_json REQUIRED)

add_library(onnx_case STATIC case.cpp)
target_include_directories(onnx_case PUBLIC ..)
target_link_libraries(onnx_case PUBLIC ingot_network PRIVATE nlohmann_json::nlohmann_json)

add_executable(evaluate_cases evaluate_cases.cpp)
target_link_libraries(evaluate_cases PRIVATE onnx_case ingot_import)

add_executable(run_cases run_cases.cpp)
target_link_libraries(run_cases PRIVATE onnx_case ingot_api)
add_dependencies(run_cases ingot_companions)
