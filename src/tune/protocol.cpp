#include "tune/protocol.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "plan/archive/archive.h"
#include "plan/archive/wire.h"

namespace ingot {
namespace {

using MessageLength = uint32_t;

void write_texts(WireWriter& wire, const std::vector<std::string>& texts) {
  wire.natural(texts.size());
  for (const std::string& text : texts) wire.text(text);
}

std::vector<std::string> read_texts(WireReader& wire) {
  std::vector<std::string> texts;
  for (size_t left = wire.count(); left > 0; --left) texts.emplace_back(wire.text());
  return texts;
}

/// False once the deadline has passed. A signal only makes it return early.
bool await_socket(const Descriptor& socket, short events, std::chrono::steady_clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now()).count();
  if (left <= 0) return false;
  pollfd wanted = {socket.get(), events, 0};
  poll(&wanted, 1, static_cast<int>(left));
  return true;
}

bool is_transient(int error) {
  return error == EAGAIN || error == EINTR;
}

}  // namespace

std::string identity_of(const Target& target) {
  return fmt::format("{} (architecture {}, {} multiprocessors, {} shared bytes) with {}, plan version {}", target.name,
                     target.architecture, target.multiprocessors, target.shared_bytes, target.libraries, plan_version);
}

std::string encode(const WorkerRequest& request) {
  WireWriter wire;
  wire.text(request.step);
  write_texts(wire, request.excluded);
  write_texts(wire, request.skipped);
  wire.real(request.best_ms);
  wire.natural(request.compiles_one_by_one ? 1 : 0);
  wire.text(request.plugin_library);
  write_texts(wire, request.plugin_constants);
  write_texts(wire, request.upcoming_steps);
  return wire.take();
}

WorkerRequest decode_request(std::string_view message) {
  WireReader wire(message);
  return {std::string(wire.text()), read_texts(wire),         read_texts(wire), wire.real(),
          wire.natural() != 0,      std::string(wire.text()), read_texts(wire), read_texts(wire)};
}

std::string encode(const WorkerReply& reply) {
  WireWriter wire;
  wire.natural(static_cast<uint64_t>(reply.kind));
  wire.text(reply.tactic.name);
  wire.text(reply.tactic.settings);
  wire.text(reply.text);
  wire.real(reply.ms);
  return wire.take();
}

WorkerReply decode_reply(std::string_view message) {
  WireReader wire(message);
  const auto kind =
      static_cast<WorkerReply::Kind>(wire.natural_below(static_cast<uint64_t>(WorkerReply::Kind::failed) + 1));
  return {kind, {std::string(wire.text()), std::string(wire.text())}, std::string(wire.text()), wire.real()};
}

bool MessageChannel::send(std::string_view message, std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const auto length = static_cast<MessageLength>(message.size());
  const std::string framed = std::string(reinterpret_cast<const char*>(&length), sizeof(length)).append(message);
  for (std::string_view rest = framed; !rest.empty();) {
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (!is_transient(errno) || !await_socket(socket_, POLLOUT, deadline)) {
      return false;
    }
  }
  return true;
}

std::optional<std::string> MessageChannel::receive(std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (true) {
    if (std::optional<std::string> message = take_message()) return message;
    std::array<char, 4096> block;
    const ssize_t count = recv(socket_.get(), block.data(), block.size(), MSG_DONTWAIT);
    if (count > 0) {
      received_.append(block.data(), count);
      continue;
    }
    has_ended_ = count == 0 || !is_transient(errno);
    if (has_ended_ || !await_socket(socket_, POLLIN, deadline)) return std::nullopt;
  }
}

std::optional<std::string> MessageChannel::take_message() {
  MessageLength length = 0;
  if (received_.size() < sizeof(length)) return std::nullopt;
  std::memcpy(&length, received_.data(), sizeof(length));
  if (received_.size() - sizeof(length) < length) return std::nullopt;
  std::string message = received_.substr(sizeof(length), length);
  received_.erase(0, sizeof(length) + length);
  return message;
}

}  // namespace ingot
