#pragma once

#include "NvInfer.h"

namespace nvonnxparser {

/// A program's own record of its parser's settings. No parser reads it.
class IOnnxConfig {
 public:
  using Verbosity = int32_t;

  virtual ~IOnnxConfig() = default;
  virtual void setModelDtype(nvinfer1::DataType type) INGOT_NOEXCEPT = 0;
  virtual nvinfer1::DataType getModelDtype() const INGOT_NOEXCEPT = 0;
  virtual void setModelFileName(const char* path) INGOT_NOEXCEPT = 0;
  virtual const char* getModelFileName() const INGOT_NOEXCEPT = 0;
  virtual void setVerbosityLevel(Verbosity level) INGOT_NOEXCEPT = 0;
  virtual Verbosity getVerbosityLevel() const INGOT_NOEXCEPT = 0;
  virtual void addVerbosity() INGOT_NOEXCEPT = 0;
  virtual void reduceVerbosity() INGOT_NOEXCEPT = 0;
  virtual void setTextFileName(const char* path) INGOT_NOEXCEPT = 0;
  virtual const char* getTextFileName() const INGOT_NOEXCEPT = 0;
  virtual void setFullTextFileName(const char* path) INGOT_NOEXCEPT = 0;
  virtual const char* getFullTextFileName() const INGOT_NOEXCEPT = 0;
  virtual void setPrintLayerInfo(bool prints) INGOT_NOEXCEPT = 0;
  virtual bool getPrintLayerInfo() const INGOT_NOEXCEPT = 0;
#if INGOT_UNTIL(8)
  virtual void destroy() INGOT_NOEXCEPT { delete this; }
#endif
};

}  // namespace nvonnxparser
