#pragma once

// The ONNX operator for each value of TensorRT's enumerations, in their order. Empty where there is no single one.

namespace ingot::compat {

constexpr const char* activation_operators[] = {"Relu", "Sigmoid",         "Tanh",     "LeakyRelu", "Elu",
                                                "Selu", "Softsign",        "Softplus", "Clip",      "HardSigmoid",
                                                "",     "ThresholdedRelu", "Gelu",     "Gelu"};
constexpr const char* elementwise_operators[] = {"Add", "Mul", "Max", "Min", "Sub",   "Div",     "Pow",
                                                 "",    "And", "Or",  "Xor", "Equal", "Greater", "Less"};
constexpr const char* unary_operators[] = {
    "Exp",  "Log",   "Sqrt",  "Reciprocal", "Abs",  "Neg",   "Sin", "Cos", "Tan",  "Sinh",  "Cosh",  "Asin", "Acos",
    "Atan", "Asinh", "Acosh", "Atanh",      "Ceil", "Floor", "Erf", "Not", "Sign", "Round", "IsInf", "IsNaN"};
constexpr const char* reduce_operators[] = {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceMean"};

}  // namespace ingot::compat
