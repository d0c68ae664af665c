// The format: 8 bytes that give the header's length, the header in JSON, then the tensors' bytes.
#include "racktwin/emulator/safetensors.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/json.hpp"

namespace racktwin {
namespace {

constexpr std::size_t kLengthBytes = 8;
// The format's own limit.
constexpr std::size_t kLongestHeader = 100'000'000;
// Far beyond any file, and small enough that sizes in bits cannot overflow.
constexpr double kMostElements = 0x1p50;

struct MappedFile {
  std::shared_ptr<const void> mapping;
  std::span<const std::uint8_t> bytes;
};

MappedFile map_file(const std::string& path) {
  if (!is_file(path)) throw InputError("no such file; download the checkpoint again");
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw InputError("cannot be opened: {}", std::strerror(errno));
  const auto size = static_cast<std::size_t>(std::max<off_t>(::lseek(descriptor, 0, SEEK_END), 0));
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int failure = errno;
  ::close(descriptor);
  if (size <= kLengthBytes && start == MAP_FAILED) throw InputError("the file is empty; download it again");
  if (start == MAP_FAILED) throw InputError("cannot be mapped: {}", std::strerror(failure));
  return {std::shared_ptr<void>(start, [size](void* mapped) { ::munmap(mapped, size); }),
          {static_cast<const std::uint8_t*>(start), size}};
}

std::string_view header_of(std::span<const std::uint8_t> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.starts_with("version https://git-lfs")) {
    throw InputError("this is a Git LFS pointer, not the weights; run `git lfs pull`");
  }
  std::uint64_t length = 0;
  if (text.size() > kLengthBytes) std::memcpy(&length, text.data(), kLengthBytes);
  if (length == 0 || length > kLongestHeader) throw InputError("this is not a safetensors file");
  if (length > text.size() - kLengthBytes)
    throw InputError("the file ends inside its header; download it again");
  return text.substr(kLengthBytes, length);
}

// Every dtype but BOOL has its width as its first number: F32, BF16, F8_E4M3, U8.
std::size_t bits_of(const std::string& dtype) {
  if (dtype == "BOOL") return 8;
  const std::size_t digits = std::min(dtype.find_first_of("0123456789"), dtype.size());
  const std::size_t bits = std::strtoul(dtype.c_str() + digits, nullptr, 10);
  if (bits == 0 || bits > 128) throw InputError("its dtype {} is unknown", quote(dtype));
  return bits;
}

Shape whole_numbers(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), [](const Json& item) { return item.is_number_unsigned(); })) {
    throw InputError("its {} is not a list of whole numbers", key);
  }
  return list->get<Shape>();
}

StoredTensor read_entry(const std::string& name, const Json& entry, const MappedFile& data) {
  if (!entry.contains("dtype") || !entry["dtype"].is_string()) throw InputError("it has no dtype");
  StoredTensor tensor{name, entry["dtype"].get<std::string>(), whole_numbers(entry, "shape")};
  const Shape offsets = whole_numbers(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) throw InputError("its data_offsets are not a range");
  double bound = 1;
  for (const std::size_t extent : tensor.shape) bound *= std::max(static_cast<double>(extent), 1.0);
  const std::size_t size = offsets[1] - offsets[0];
  if (bound > kMostElements || (count_of(tensor.shape) * bits_of(tensor.dtype) + 7) / 8 != size) {
    throw InputError("its {} bytes do not fit {} of shape {}", size, quote(tensor.dtype),
                     shape_text(tensor.shape));
  }
  if (offsets[1] > data.bytes.size()) {
    throw InputError("it ends {} bytes past the end of the file, which is truncated; download it again",
                     offsets[1] - data.bytes.size());
  }
  tensor.bytes = data.bytes.subspan(offsets[0], size);
  tensor.mapping = data.mapping;
  return tensor;
}

void require_disjoint(std::vector<StoredTensor>& tensors) {
  std::ranges::sort(tensors, {}, [](const StoredTensor& tensor) {
    return std::pair(tensor.bytes.data(), tensor.bytes.size());
  });
  for (std::size_t index = 1; index < tensors.size(); ++index) {
    const StoredTensor& before = tensors[index - 1];
    if (before.bytes.data() + before.bytes.size() > tensors[index].bytes.data()) {
      throw InputError("tensors {:?} and {:?} overlap; the header is damaged", before.name,
                       tensors[index].name);
    }
  }
}

}  // namespace

void StoredTensor::release() const {
  // Whole pages, neighbours' edges included: they are read-only, so dropping them loses nothing.
  const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % page;
  ::madvise(const_cast<std::uint8_t*>(bytes.data() - lead), bytes.size() + lead, MADV_DONTNEED);
}

std::vector<StoredTensor> map_safetensors(const std::string& path) {
  MappedFile file = with_origin(path, [&] { return map_file(path); });
  const std::string_view text = with_origin(path, [&] { return header_of(file.bytes); });
  const Json header = parse_json(text, path);
  file.bytes = file.bytes.subspan(kLengthBytes + text.size());
  return with_origin(path, [&] {
    if (!header.is_object()) throw InputError("this is not a safetensors file");
    std::vector<StoredTensor> tensors;
    for (const auto& entry : header.items()) {
      if (entry.key() == "__metadata__") continue;
      tensors.push_back(with_origin(fmt::format("tensor {:?}", entry.key()),
                                    [&] { return read_entry(entry.key(), entry.value(), file); }));
    }
    require_disjoint(tensors);
    return tensors;
  });
}

std::size_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

std::string shape_text(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

}  // namespace racktwin
