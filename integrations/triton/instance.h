#pragma once

#include <span>

#include "integrations/common/output_shapes.h"
#include "integrations/triton/model.h"
#include "integrations/triton/request.h"

namespace ingot::triton {

/// One member of an instance group: an execution context, which runs the batches that Triton's scheduler forms.
class Instance {
 public:
  Instance(InstanceHandle* handle, Model& model);

  /// Answers and releases each request. One that fails does not affect the others.
  void execute(std::span<RequestHandle* const> handles);

 private:
  using Batch = std::span<Request* const>;

  void answer_all(std::span<RequestHandle* const> handles);
  void answer(Batch batch);
  /// Answers with the exception being handled.
  void refuse(RequestHandle* request);
  void drain();
  void bind(Batch batch);
  void bind_inputs(Batch batch, const std::vector<Shape>& shapes);
  /// Returns the requests whose responses are complete. It has refused the others.
  std::vector<Request*> deliver(Batch batch);
  /// `first_row` is the request's, in a joined batch.
  void copy_output(size_t index, Request& request, std::optional<int64_t> first_row);
  bool is_usable(const Region& region) const;

  InstanceHandle* handle_;
  const Model& model_;
  Engine engine_;
  std::unique_ptr<Staging> staging_;
  Context context_;
  integration::OutputShapes output_shapes_;
};

}  // namespace ingot::triton
