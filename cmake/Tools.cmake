# Where the scripts put what the distribution lacks, as scripts/common.sh has it.
if(DEFINED ENV{PORTML_TOOLS})
  set(PORTML_TOOLS $ENV{PORTML_TOOLS})
elseif(IS_ABSOLUTE "$ENV{XDG_CACHE_HOME}")
  set(PORTML_TOOLS $ENV{XDG_CACHE_HOME}/portml-tools)
else()
  set(PORTML_TOOLS $ENV{HOME}/.cache/portml-tools)
endif()
