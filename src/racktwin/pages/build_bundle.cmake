# Script: builds WEB into one HTML file and writes it into OUTPUT as a string literal. It never fails: the rest of
# racktwin works without pages.
cmake_minimum_required(VERSION 3.22)
set(oldest_node 20.19)
get_filename_component(folder ${OUTPUT} DIRECTORY)

macro(give_up reason)
  message(NOTICE "racktwin: pages are missing (--html, and the pages of up and ui): ${reason}")
  return()
endmacro()

function(run_npm)
  execute_process(COMMAND ${npm} ${ARGN} WORKING_DIRECTORY ${WEB} TIMEOUT 600
                  RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  set(failed "${failed}" PARENT_SCOPE)
  set(log "${log}" PARENT_SCOPE)
endfunction()

function(build_html)
  if(NOT WANTED)
    give_up("RACKTWIN_PAGES is off.")
  endif()
  find_program(node node)
  find_program(npm npm)
  if(NOT node OR NOT npm)
    give_up("install Node.js ${oldest_node} or later with npm, and build again.")
  endif()
  execute_process(COMMAND ${node} -p process.versions.node OUTPUT_VARIABLE version OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT version VERSION_GREATER_EQUAL oldest_node)
    give_up("Node.js is ${version}. Install ${oldest_node} or later, and build again.")
  endif()
  run_npm(ls --omit=dev)
  if(failed)
    run_npm(ci --omit=dev --ignore-scripts --no-audit --no-fund --fetch-retries=1)
  endif()
  if(NOT failed)
    run_npm(run build -- --outDir ${folder}/html)
  endif()
  if(failed)
    message(NOTICE "${log}")
    give_up("npm failed, as above.")
  endif()
  file(READ ${folder}/html/index.html html)
  set(html "${html}" PARENT_SCOPE)
endfunction()

file(REMOVE ${STAMP})
set(html "")
build_html()
file(WRITE ${OUTPUT}.new "#include \"racktwin/pages/bundle.hpp\"
std::string_view racktwin::pages::bundle() {
static const char kText[] = R\"racktwin(${html})racktwin\";
return {kText, sizeof kText - 1};
}
")
file(COPY_FILE ${OUTPUT}.new ${OUTPUT} ONLY_IF_DIFFERENT)
if(NOT WANTED OR NOT html STREQUAL "")
  file(TOUCH ${STAMP})
endif()
