#include "racktwin/io/table_reader.hpp"

#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::refuses;
using Numbers = std::vector<double>;

TableReader table_of(std::string_view text) {
  const testing::ScratchFolder folder;
  return {folder.write("table.csv", text), {"name", "value"}};
}

Numbers values_of(std::string_view text) {
  TableReader table = table_of(text);
  Numbers values;
  while (table.next()) values.push_back(table.number("value"));
  return values;
}

TEST(TableReader, ReadsTablesAsPeopleSaveThem) {
  for (const char* text :
       {"name,value\na,1.5\nb,2000", "My results, May\n\nNAME;Value\na;1,5\n;\nb;2.000,0",
        "name\tvalue\t\na\t 1.5 \nname\tvalue\nb\t2 000", "# name|value\na|1.5\n# a remark|3\n#2|2e3",
        "\"name\",\"value\"\n\"a\nb\",1.5\n#N/A,\"2,000\"", "name;value\na;1,5\nb;2.000"}) {
    EXPECT_EQ(values_of(text), (Numbers{1.5, 2000})) << text;
  }
}

TEST(TableReader, AColumnKeepsOneDecimalMark) {
  EXPECT_EQ(values_of("name,value\na,\"0,5\"\nb,\"1,250\""), (Numbers{0.5, 1.25}));
  EXPECT_EQ(values_of("name\tvalue\na\t0,5\nb\t1,250"), (Numbers{0.5, 1.25}));
  EXPECT_TRUE(refuses([] { values_of("name\tvalue\nb\t1,250"); }, "decimal comma or a thousands mark"));
  EXPECT_EQ(values_of("name;value\na;1.250\nb;0.5"), (Numbers{1.25, 0.5}));
  EXPECT_TRUE(refuses([] { values_of("name;value\na;900\nb;1.250"); }, "table.csv:3: value: '1.250' may"));
  EXPECT_TRUE(refuses([] { values_of("name;value\na;1.250\nb;1.250.000"); }, "table.csv:3"));
}

TEST(TableReader, MarksThatGroupNothingMakeNoNumber) {
  TableReader table = table_of("name;value\na;16.11.2023\nb;1,2,3\nc;12 34\nd;n/a\ne;inf\nf;12,34,567");
  for (int row = 0; row < 5; ++row) {
    ASSERT_TRUE(table.next());
    EXPECT_FALSE(table.try_number(1)) << table.text(1);
  }
  ASSERT_TRUE(table.next());
  EXPECT_EQ(table.try_number(1), 1'234'567);
}

TEST(TableReader, CountsMayBeGroupedAndRowsUneven) {
  TableReader table = table_of("name;value\na;1.024;extra\nb");
  ASSERT_TRUE(table.next());
  EXPECT_EQ(table.count("value", 1, 2000), 1024);
  EXPECT_TRUE(refuses([&] { table.count("value", 1, 1000); }, "table.csv:2: value"));
  EXPECT_TRUE(table.is_overfull());
  ASSERT_TRUE(table.next());
  EXPECT_FALSE(table.has("value"));
}

TEST(TableReader, RefusesBrokenTables) {
  EXPECT_TRUE(refuses([] { values_of("1,2\n3,4"); }, "no header row"));
  EXPECT_TRUE(refuses([] { values_of("name,value,Value\na,1,2"); }, "two columns"));
  EXPECT_TRUE(refuses([] { values_of("name,value\n\"a,1\nb,2"); }, "table.csv:2: a quote mark"));
}

TEST(CsvLine, QuotesMarksAndDisarmsFormulas) {
  EXPECT_EQ(csv_line(std::vector<std::string>{"a,\"b\"", "=1+1", "-2"}), "\"a,\"\"b\"\"\",'=1+1,-2\n");
  EXPECT_EQ(csv_line(std::vector<std::string>{"@SUM(A1)", "+A1", "-inf", "-", "a;=B2", "\t=B2", "a-b"}),
            "'@SUM(A1),'+A1,'-inf,-,a;'=B2,\t'=B2,a-b\n");
  EXPECT_EQ(csv_line(std::vector<std::string>{"@", "=", "a;=", "5+B2"}), "'@,'=,a;'=,5+B2\n");
}

}  // namespace
}  // namespace racktwin
