#include "racktwin/io/date_time.hpp"

#include "support/support.hpp"

namespace racktwin {
namespace {

// date -u -d '2023-11-16 18:15:46' +%s
constexpr std::int64_t kMoment = 1'700'158'546'000'000;

std::optional<std::int64_t> micros(std::string_view text, DateOrder order = DateOrder::mdy) {
  const auto date = read_date_time(text);
  return date ? date->in(order) : std::nullopt;
}

TEST(DateTime, ReadsOneMomentInManySpellings) {
  for (const char* text : {"2023-11-16 18:15:46",
                           "2023-11-16T18:15:46Z",
                           "2023-11-16T10:15:46-08:00",
                           "2023/11/16 23:45:46 +0530",
                           "20231116T181546Z",
                           "20231116181546",
                           "11/16/23 6:15:46 PM",
                           "Nov 16th, 2023 at 1:15:46 p.m. EST",
                           "Thu, 16 Nov 2023 18:15:46 GMT",
                           "16/Nov/2023:19:15:46 +0100",
                           "Thu Nov 16 18:15:46 UTC 2023",
                           "16-Nov-23 18:15:46",
                           "Thu Nov 16 2023 19:15:46 GMT+0100 (Central European Time)",
                           "2023年11月16日 18:15:46",
                           "2023-11-16 13:15:46 -0500 EST",
                           "16 November 2023, 19:15:46 GMT+1",
                           "Nov. 16, 2023, 6:15:46\u202FPM",
                           "2023-11-16_18:15:46",
                           "Thu 16 Nov 18:15:46 GMT 2023",
                           "16NOV2023:23:45:46 +5:30",
                           "11-16-2023 12:15:46 CST"}) {
    EXPECT_EQ(micros(text), kMoment) << text;
  }
  EXPECT_EQ(micros("16.11.2023 18:15:46,68", DateOrder::dmy), kMoment + 680'000);
  EXPECT_EQ(micros("2023-11-16 18:15:46.123456789"), kMoment + 123'457);
  EXPECT_EQ(micros("2023-11-16-18:15"), kMoment - 46'000'000);
  EXPECT_EQ(micros("16 Sept 2023, 18:15:46"), kMoment - 61 * 86'400'000'000);
  EXPECT_EQ(micros("12:00:01 AM"), 1'000'000);
}

TEST(DateTime, GivesEachReadingOfAnAmbiguousDate) {
  EXPECT_EQ(micros("01/02/2024", DateOrder::dmy), micros("2024-02-01"));
  EXPECT_EQ(micros("01/02/2024", DateOrder::mdy), micros("2024-01-02"));
  EXPECT_FALSE(micros("13/02/2024", DateOrder::mdy));
  EXPECT_EQ(micros("24-02-01", DateOrder::ymd), micros("2024-02-01"));
}

TEST(DateTime, LeavesWhatIsNoDate) {
  for (const char* text :
       {"", "soon", "12.5", "1,012.25", "2023-02-29", "2023-11-16 25:00", "15:46.7", "2023-11-16 18:15 XYZ",
        "99999999999999999999999:1", "Nov 16 18:15:46", "16 Nov 18:15:46", "2023-11-16 13:15 PM",
        "2023-11-16 1815", "2023-11-16 18:15+40:00", "1969-12-31", "16.11.2250"}) {
    EXPECT_FALSE(read_date_time(text)) << text;
  }
}

}  // namespace
}  // namespace racktwin
