#include "racktwin/io/files.hpp"

#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "support/support.hpp"

namespace racktwin {
namespace {

namespace fs = std::filesystem;
using testing::refuses;

class Drafts : public ::testing::Test {
 protected:
  void expect_only(std::string_view contents) const {
    EXPECT_EQ(read_text_file(path), contents);
    EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
  }

  testing::ScratchFolder folder;
  std::string path = folder.write("result.csv", "old");
  std::string large = std::string(1 << 17, 'x');
};

TEST_F(Drafts, NoSignalLeavesAPartOrADraft) {
  for (const int number : {SIGINT, SIGTERM, SIGPIPE, SIGHUP, SIGKILL}) {
    const auto killed_while_writing = [&] {
      std::signal(number, SIG_DFL);
      FileDraft draft(path);
      FileDraft fresh(folder.path() + "/new.csv");
      draft.write(large);
      fresh.write(large);
      std::raise(number);
    };
    EXPECT_EXIT(killed_while_writing(), ::testing::KilledBySignal(number), "");
    expect_only("old");
  }
}

TEST_F(Drafts, AFullDiskLeavesTheOldFile) {
  const auto write_past_the_room = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit room{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &room);
    // The shorter text fails only when it is flushed.
    std::_Exit(refuses([&] { write_file(path, large); }, "cannot write") &&
                       refuses([&] { write_file(path, large.substr(0, 2000)); }, "cannot write")
                   ? 0
                   : 1);
  };
  EXPECT_EXIT(write_past_the_room(), ::testing::ExitedWithCode(0), "");
  expect_only("old");
  EXPECT_TRUE(refuses([] { write_file("/dev/full", "text"); }, "make room"));
}

TEST_F(Drafts, OfTwoAtOnceTheLaterWinsWhole) {
  FileDraft first(path);
  FileDraft second(path);
  first.write("the first");
  second.write("second");
  first.commit();
  second.commit();
  expect_only("second");
}

TEST_F(Drafts, KeepALinkAndTheOldPermissions) {
  const testing::ScratchFolder elsewhere;
  const std::string link = elsewhere.path() + "/latest.csv";
  fs::create_symlink(path, link);
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  FileDraft(link).write(large);
  expect_only("old");
  write_file(link, "new");
  expect_only("new");
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Drafts, RefuseABadPathBeforeTheWork) {
  for (const std::string& bad :
       {folder.path() + "/absent/file", folder.path(), path + "/file", std::string()})
    EXPECT_TRUE(refuses([&] { const FileDraft draft(bad); }, "cannot write")) << bad;
}

}  // namespace
}  // namespace racktwin
