view = declare_dependency(
  link_with: static_library('view', 'view.c', dependencies: test_support),
  dependencies: rig,
)

unit_tests += [
  {'name': 'projections_callbacks', 'sources': files('test_callbacks.c'), 'dependencies': [view]},
  {'name': 'projections_actors', 'sources': files('test_actors.c'), 'dependencies': [view]},
  {'name': 'projections_offsets', 'sources': files('test_offsets.c'), 'dependencies': [view]},
  {'name': 'projections_threads', 'sources': files('test_threads.c'), 'threaded': true},
]
