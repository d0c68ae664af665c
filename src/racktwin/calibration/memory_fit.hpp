#pragma once

#include <string>
#include <vector>

#include "racktwin/questions/serving_setup.hpp"

// Fits working memory to the sizes of cache that engines reported when they started.
namespace racktwin {

struct CacheReport {
  std::string checkpoint;
  ServingQuestion question;
  double tokens = 0;

  // The same for a model's fine-tuned and quantised checkpoints.
  const std::string& model() const { return question.service->model.name; }
};

// From memory_vllm.csv, and agentic.csv's rows on built-in systems. Rows that repeat a deployment count once.
// `models` is a folder whose checkpoints.csv names the model and precision of checkpoints outside the
// catalog.
std::vector<CacheReport> load_cache_reports(const std::string& measurements, const std::string& models);

// Predicted over reported tokens, less 1.
double cache_error(const CacheReport& report, const WorkingMemory& working);

WorkingMemory fit_working_memory(const std::vector<CacheReport>& reports);

// Each report's error under figures that were fitted to the other models.
std::vector<double> left_out_cache_errors(const std::vector<CacheReport>& reports);

}  // namespace racktwin
