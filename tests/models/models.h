#pragma once

#include "graph/graph.h"

// Narrow, shallow likenesses of well-known models. The batch is size 0, and a sequence's length size 1.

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
