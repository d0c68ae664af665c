#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "racktwin/io/table_reader.hpp"
#include "racktwin/training/trainer.hpp"

namespace racktwin {

// One row of a table with the columns of measurements/training.csv.
struct TrainingRun {
  std::shared_ptr<const training::Machine> machine;
  std::shared_ptr<const training::Task> task;
  training::PartialSplit split;
  std::string software;

  double tokens_per_second_per_gpu(const training::Step& step) const {
    return task->tokens_per_step() / step.time.value() / step.split.gpus();
  }
};

// Loads each system and model once.
class TrainingRunReader {
 public:
  // `system` is for rows that name none.
  explicit TrainingRunReader(std::string system) : default_system_(std::move(system)) {}

  static std::vector<std::string> columns();
  TrainingRun read(const TableReader& row);

 private:
  training::Task read_task(const TableReader& row, const Gpu& gpu);

  std::string default_system_;
  std::map<std::string, std::shared_ptr<const training::Machine>> machines_;
  std::map<std::string, Model> models_;
  // Each holds a copy of its model, so rows that differ only in their split share one.
  std::map<std::vector<std::string>, std::shared_ptr<const training::Task>> tasks_;
};

// Throws Infeasible if the run does not fit in memory.
double predict_tokens_per_second_per_gpu(const TrainingRun& run,
                                         const std::vector<training::Release>& releases);

}  // namespace racktwin
