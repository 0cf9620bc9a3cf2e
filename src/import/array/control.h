#pragma once

#include "import/array/array.h"

// Subgraphs, written as functions that make arrays.

namespace ingot::frontend {

/// An If on a boolean scalar; `side` is called for each truth value. Nothing if the branches' results differ in number
/// or rank. A branch with a shape error becomes a run-time check that it is not taken.
std::optional<Arrays> branch(const Array& condition, const std::function<Arrays(bool)>& side);

struct Trip {
  Arrays carried;
  Arrays slices = {};
  Array goes_on = {};  ///< A boolean scalar; absent for true.
  Arrays parts = {};   ///< As slices, but with a first axis of any length.
};

struct LoopResults {
  Arrays carried;
  Arrays stacked;            ///< The slices of all trips, along a new first axis.
  Arrays concatenated = {};  ///< The parts of all trips.
};

/// Takes the trip's number as an int64 scalar. It may be called more than once, until the carried shapes settle.
using LoopBody = std::function<Trip(const Array& trip, const Arrays& carried)>;

/// At most `most` trips, an int64 scalar; none unless `enters`.
LoopResults loop(const Array& most, const Array& enters, const Arrays& carried, const LoopBody& body);
/// Exactly `count` trips, which give no parts. Short loops are unrolled, which avoids synchronising with the device on
/// each trip.
LoopResults repeat(Emitter& emitter, const Expr& count, const Arrays& carried, const LoopBody& body);
/// Stacks each slice over the trips.
Arrays stack_trips(const std::vector<Arrays>& slices_by_trip);

}  // namespace ingot::frontend
