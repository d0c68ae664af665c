#pragma once

#include "racktwin/planner/question.hpp"

namespace racktwin {

// The most output that the budget gives within the targets, ties going to fewer GPUs.
SearchResult search_most_output(const Service& service, const PlanQuestion& question);

// The cheapest deployment that carries the question's arrivals within the targets.
SearchResult search_cheapest(const Service& service, const PlanQuestion& question);

// Throws Infeasible if no worker within the budget holds the model and its longest request.
SearchResult search(const Service& service, const PlanQuestion& question);

}  // namespace racktwin
