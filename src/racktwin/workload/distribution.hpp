#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/core/random.hpp"
#include "racktwin/core/units.hpp"
#include "racktwin/io/table_reader.hpp"

namespace racktwin {

// Lengths or pauses with a long tail: a log-normal that is cut at two ends, or straight lines between
// percentiles.
struct Distribution {
  struct Knot {
    double share = 0;
    double value = 0;
  };
  std::string written;
  double least = 0;
  double most = 0;
  double median = 0;
  double sigma = 0;         // of the logarithm
  std::vector<Knot> knots;  // from a share of 0 to 1; empty for a log-normal

  // `share` of the values are no larger than this.
  double quantile(double share) const;
  double draw(Random& random) const;
  // Values above `cut` count as that.
  double mean(double cut) const;
};

// What a distribution's values are.
struct Measure {
  double least = 0;
  double most = 0;
  const char* example = "";
  double (*parse)(std::string_view text) = nullptr;
  // Of a cell that is not blank. One below `least` is left out.
  double (*read)(const TableReader& table, TableReader::Column column) = nullptr;
};

// The share of a standard normal distribution that lies below a score, and its inverse.
double normal_below(double score);
double normal_score(double share);

// Between arrivals. It is gamma-distributed with the shape `burstiness`, as in vLLM's benchmark: 1 is
// Poisson, and less is burstier.
Seconds draw_gap(Random& random, PerSecond rate, double burstiness);

// Whether the text is FILE.csv:COLUMN.
bool names_column(std::string_view text);

// mean=3833,p90=9614,max=20000, or 0%:12,50%:216,100%:9000, or FILE.csv:COLUMN. Null for any other text.
std::shared_ptr<const Distribution> parse_distribution(std::string_view text, const Measure& measure);

}  // namespace racktwin
