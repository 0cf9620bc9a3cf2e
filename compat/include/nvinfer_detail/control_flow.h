#pragma once

#include "layers.h"

// A layer is inside a loop or a conditional if it follows from one of its iterators, recurrences or inputs.

namespace nvinfer1 {

class ILoop;
class IIfConditional;

class ILoopBoundaryLayer : public ILayer {
 public:
  ILoop* getLoop() const noexcept;
};

/// Input 1 gives the value for the next iteration.
class IRecurrenceLayer : public ILoopBoundaryLayer {};

class ITripLimitLayer : public ILoopBoundaryLayer {
 public:
  INGOT_SETTING(TripLimit, TripLimit, "kind")
};

class IIteratorLayer : public ILoopBoundaryLayer {
 public:
  INGOT_SETTING(int32_t, Axis, "axis")
  INGOT_SETTING(bool, Reverse, "reverse")
};

/// Input 1 gives the length of a concatenation, which is zero beyond the iterations that ran.
class ILoopOutputLayer : public ILoopBoundaryLayer {
 public:
  INGOT_SETTING(LoopOutput, LoopOutput, "kind")
  INGOT_SETTING(int32_t, Axis, "axis")
};

class ILoop : public detail::Scope {
 public:
  IRecurrenceLayer* addRecurrence(ITensor& initial) noexcept {
    return static_cast<IRecurrenceLayer*>(addBoundary(LayerType::kRECURRENCE, &initial, nullptr));
  }
  ITripLimitLayer* addTripLimit(ITensor& tensor, TripLimit limit) noexcept {
    auto* layer = static_cast<ITripLimitLayer*>(addBoundary(LayerType::kTRIP_LIMIT, &tensor, nullptr));
    return layer && layer->setTripLimit(limit) ? layer : nullptr;
  }
  IIteratorLayer* addIterator(ITensor& tensor, int32_t axis = 0, bool reverse = false) noexcept {
    auto* layer = static_cast<IIteratorLayer*>(addBoundary(LayerType::kITERATOR, &tensor, nullptr));
    return layer && layer->setAxis(axis) && layer->setReverse(reverse) ? layer : nullptr;
  }
  ILoopOutputLayer* addLoopOutput(ITensor& tensor, LoopOutput kind, int32_t axis = 0) noexcept {
    auto* layer = static_cast<ILoopOutputLayer*>(addBoundary(LayerType::kLOOP_OUTPUT, &tensor, nullptr));
    return layer && layer->setLoopOutput(kind) && layer->setAxis(axis) ? layer : nullptr;
  }

 protected:
  ~ILoop() = default;
};

class IIfConditionalBoundaryLayer : public ILayer {
 public:
  IIfConditional* getConditional() const noexcept;
};

class IConditionLayer : public IIfConditionalBoundaryLayer {};
class IIfConditionalInputLayer : public IIfConditionalBoundaryLayer {};
class IIfConditionalOutputLayer : public IIfConditionalBoundaryLayer {};

class IIfConditional : public detail::Scope {
 public:
  IConditionLayer* setCondition(ITensor& condition) noexcept {
    return static_cast<IConditionLayer*>(addBoundary(LayerType::kCONDITION, &condition, nullptr));
  }
  IIfConditionalInputLayer* addInput(ITensor& input) noexcept {
    return static_cast<IIfConditionalInputLayer*>(addBoundary(LayerType::kCONDITIONAL_INPUT, &input, nullptr));
  }
  IIfConditionalOutputLayer* addOutput(ITensor& ifTrue, ITensor& ifFalse) noexcept {
    return static_cast<IIfConditionalOutputLayer*>(addBoundary(LayerType::kCONDITIONAL_OUTPUT, &ifTrue, &ifFalse));
  }

 protected:
  ~IIfConditional() = default;
};

inline ILoop* ILoopBoundaryLayer::getLoop() const noexcept {
  return static_cast<ILoop*>(record_->boundaryOf());
}

inline IIfConditional* IIfConditionalBoundaryLayer::getConditional() const noexcept {
  return static_cast<IIfConditional*>(record_->boundaryOf());
}

}  // namespace nvinfer1
