include(PortMLProvider)

function(portml_add_in_tree_provider)
  portml_add_provider(${ARGV})
endfunction()
