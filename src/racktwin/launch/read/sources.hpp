#pragma once

#include "racktwin/launch/read/servers.hpp"

// The kinds of text that start servers. Each adds those that it finds.
namespace racktwin::launch {

// A command or a script, whose servers all have this context.
void read_commands(const Source& source, const FileLookup& files, const ServerContext& context,
                   Servers& servers);

bool is_recipe(const Options& file);
void read_recipe(Options& recipe, const Invocation& invocation, Servers& servers);

// Whether it has a DynamoGraphDeployment, or objects that serve one.
bool is_manifest(const Source& source);
void read_manifests(std::span<const Source> sources, const FileLookup& files, Servers& servers);

}  // namespace racktwin::launch
