#pragma once

#include "racktwin/numerics/matrix_view.hpp"

namespace racktwin {

// FP32 products, threaded when large. The order of each sum depends on the shapes and the CPU, never on
// the threads. `c` is overwritten and overlaps no input. Shapes that disagree throw std::invalid_argument.

// c[m,n] = a[m,k] * w[n,k]^T: a linear layer, or attention's Q K^T.
void matmul_transposed(ConstMatrix a, ConstMatrix w, Matrix c);

// c[m,n] = a[m,k] * b[k,n]: attention's P V.
void matmul(ConstMatrix a, ConstMatrix b, Matrix c);

}  // namespace racktwin
