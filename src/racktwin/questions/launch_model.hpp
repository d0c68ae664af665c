#pragma once

#include "racktwin/launch/reader.hpp"
#include "racktwin/questions/subject.hpp"

namespace racktwin {

// Fills in the model and the weights' format, unless they were chosen, and returns the checkpoint. What it
// assumes goes to the launch's notes.
Model choose_launched_model(launch::Launch& launch, ModelChoice& choice);

// A name that loads the whole model with which the launch drafts. Throws InputError if there is none.
std::string find_launched_drafter(launch::Launch& launch);

}  // namespace racktwin
