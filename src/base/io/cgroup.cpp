#include "base/io/cgroup.h"

#include <algorithm>
#include <fstream>

#include "base/shape.h"
#include "base/text.h"

namespace ingot {
namespace {

bool lists_cpu(const std::string& controllers) {
  return std::ranges::count(split(controllers, ','), "cpu") > 0;
}

/// The process's group, from lines such as "3:cpu,cpuacct:/path". Version 2 names no controllers.
std::optional<std::string> own_group(const std::string& process, bool is_v2) {
  std::ifstream lines(process + "/cgroup");
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (is_v2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
}

/// No limit is written as "max" in version 2, and as -1 in version 1.
std::optional<int64_t> cores_of_group(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(ceil_div(quota, period)) : std::nullopt;
}

}  // namespace

std::optional<int64_t> cgroup_cores(const std::string& process) {
  std::optional<int64_t> least;
  std::ifstream mounts(process + "/mountinfo");
  // Each line is: id, parent, device, root, mount point, ..., "-", type, source, options.
  for (std::string line; std::getline(mounts, line);) {
    const bool is_v2 = line.find(" - cgroup2 ") != std::string::npos;
    if (!is_v2 && line.find(" - cgroup ") == std::string::npos) continue;
    const std::vector<std::string> fields = split(line, ' ');
    if (fields.size() < 5 || (!is_v2 && !lists_cpu(fields.back()))) continue;

    // A container may see only the part of the tree below `root`.
    const std::string root = fields[3] == "/" ? "" : fields[3];
    const std::string group = own_group(process, is_v2).value_or("");
    for (std::string path = group.starts_with(root + "/") ? group.substr(root.size()) : "";;
         path.resize(path.rfind('/'))) {
      if (const auto cores = cores_of_group(fields[4] + path)) least = std::min(least.value_or(*cores), *cores);
      if (path.empty()) break;
    }
  }
  return least;
}

}  // namespace ingot
