target_sources(portml PRIVATE
  graph.c draft.c builder.c builder_nodes.c builder_views.c
  json_graph.c json_operator.c json_value.c)
