#include "import/array/activations.h"

#include "graph/decompose.h"
#include "import/array/emitter.h"

namespace ingot::frontend {

Array activate(const Array& x, const Activation& activation) {
  return x.emitter().wrap(decompose(x.emitter().builder(), activation, x.value()));
}

Array elu(const Array& x, double alpha) {
  return where(x < 0, alpha * apply(Function::expm1, x), x);
}

Array hard_sigmoid(const Array& x, double alpha, double beta) {
  return clamp(x * alpha + beta, 0, 1);
}

Array softplus(const Array& x) {
  // log(1 + exp(x)), in a form that cannot overflow.
  return apply(Function::relu, x) + apply(Function::log1p, apply(Function::exp, -apply(Function::abs, x)));
}

Array softsign(const Array& x) {
  return x / (apply(Function::abs, x) + 1);
}

Array thresholded_relu(const Array& x, double alpha) {
  return where(x > alpha, x, 0);
}

}  // namespace ingot::frontend
