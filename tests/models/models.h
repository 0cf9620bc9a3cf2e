#pragma once

#include "graph/graph.h"

// Small versions of well-known models. The batch size has the id 0, and the sequence length the id 1.

namespace ingot::test {

/// A stem and two bottlenecks: 8 convolutions.
Graph small_resnet(int64_t narrowest = 8);
/// Two scales, joined by upsampling: 8 convolutions.
Graph small_yolo(int64_t narrowest = 8);
/// Two stages of a plain block and a shifted one.
Graph small_swin();
Graph small_vit(int blocks);
Graph small_bert(int blocks);

}  // namespace ingot::test
