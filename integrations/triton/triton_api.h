#pragma once

#include <cstddef>
#include <cstdint>

// The part of Triton's C interface that this back end calls. No package carries Triton's headers. The functions are
// found in the server that loads the library.

namespace ingot::triton {

constexpr uint32_t api_major_version = 1;
constexpr uint32_t config_version = 1;
constexpr uint32_t release_all = 1;
constexpr uint32_t final_response = 1;

struct Status;
struct Message;
struct BackendHandle;
struct ModelHandle;
struct InstanceHandle;
struct RequestHandle;
struct ResponseHandle;
struct InputHandle;
struct OutputHandle;

enum class StatusCode { unknown, internal, not_found, invalid_argument, unavailable, unsupported };
enum class LogLevel { info, warning, error, verbose };
enum class MemoryKind { host, pinned, gpu };
enum class InstanceKind { automatic, cpu, gpu, model };

// clang-format off
extern "C" {
Status* TRITONSERVER_ErrorNew(StatusCode code, const char* message);
const char* TRITONSERVER_ErrorMessage(Status* status);
void TRITONSERVER_ErrorDelete(Status* status);
bool TRITONSERVER_LogIsEnabled(LogLevel level);
Status* TRITONSERVER_LogMessage(LogLevel level, const char* file, int line, const char* message);
Status* TRITONSERVER_MessageNewFromSerializedJson(Message** message, const char* text, size_t size);
Status* TRITONSERVER_MessageSerializeToJson(Message* message, const char** text, size_t* size);
Status* TRITONSERVER_MessageDelete(Message* message);

Status* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);
Status* TRITONBACKEND_BackendConfig(BackendHandle* backend, Message** config);

Status* TRITONBACKEND_ModelBackend(ModelHandle* model, BackendHandle** backend);
Status* TRITONBACKEND_ModelName(ModelHandle* model, const char** name);
Status* TRITONBACKEND_ModelVersion(ModelHandle* model, uint64_t* version);
Status* TRITONBACKEND_ModelRepository(ModelHandle* model, int* artifact_type, const char** folder);
Status* TRITONBACKEND_ModelConfig(ModelHandle* model, uint32_t version, Message** config);
Status* TRITONBACKEND_ModelSetConfig(ModelHandle* model, uint32_t version, Message* config);
Status* TRITONBACKEND_ModelAutoCompleteConfig(ModelHandle* model, bool* is_wanted);
Status* TRITONBACKEND_ModelState(ModelHandle* model, void** state);
Status* TRITONBACKEND_ModelSetState(ModelHandle* model, void* state);

Status* TRITONBACKEND_ModelInstanceModel(InstanceHandle* instance, ModelHandle** model);
Status* TRITONBACKEND_ModelInstanceKind(InstanceHandle* instance, InstanceKind* kind);
Status* TRITONBACKEND_ModelInstanceDeviceId(InstanceHandle* instance, int32_t* ordinal);
Status* TRITONBACKEND_ModelInstanceState(InstanceHandle* instance, void** state);
Status* TRITONBACKEND_ModelInstanceSetState(InstanceHandle* instance, void* state);
// The times are of the start, the start and the end of computing, and the end.
Status* TRITONBACKEND_ModelInstanceReportStatistics(InstanceHandle* instance, RequestHandle* request, bool succeeded,
                                                    uint64_t, uint64_t, uint64_t, uint64_t);
Status* TRITONBACKEND_ModelInstanceReportBatchStatistics(InstanceHandle* instance, uint64_t rows,
                                                         uint64_t, uint64_t, uint64_t, uint64_t);

Status* TRITONBACKEND_RequestInput(RequestHandle* request, const char* name, InputHandle** input);
Status* TRITONBACKEND_RequestOutputCount(RequestHandle* request, uint32_t* count);
Status* TRITONBACKEND_RequestOutputName(RequestHandle* request, uint32_t index, const char** name);
Status* TRITONBACKEND_RequestRelease(RequestHandle* request, uint32_t flags);
Status* TRITONBACKEND_InputProperties(InputHandle* input, const char** name, int* type, const int64_t** shape,
                                      uint32_t* rank, uint64_t* bytes, uint32_t* buffer_count);
Status* TRITONBACKEND_InputBuffer(InputHandle* input, uint32_t index, const void** data, uint64_t* bytes,
                                  MemoryKind* kind, int64_t* ordinal);

Status* TRITONBACKEND_ResponseNew(ResponseHandle** response, RequestHandle* request);
Status* TRITONBACKEND_ResponseDelete(ResponseHandle* response);
Status* TRITONBACKEND_ResponseOutput(ResponseHandle* response, OutputHandle** output, const char* name, int type,
                                     const int64_t* shape, uint32_t rank);
Status* TRITONBACKEND_ResponseSend(ResponseHandle* response, uint32_t flags, Status* status);
Status* TRITONBACKEND_OutputBuffer(OutputHandle* output, void** data, uint64_t bytes, MemoryKind* kind,
                                   int64_t* ordinal);
}
// clang-format on

}  // namespace ingot::triton
