shop = declare_dependency(
  link_with: static_library('shop', 'shop.c', dependencies: test_support),
  dependencies: rig,
)

unit_tests += [
  {'name': 'stages_batches', 'sources': files('test_batches.c'), 'dependencies': [shop]},
  {'name': 'stages_bounds', 'sources': files('test_bounds.c'), 'dependencies': [shop]},
  {'name': 'stages_failures', 'sources': files('test_failures.c'), 'dependencies': [shop]},
  {'name': 'stages_seams', 'sources': files('test_seams.c'), 'dependencies': [shop]},
  {'name': 'stages_seams_threads', 'sources': files('test_seams_threads.c'), 'threaded': true},
  {'name': 'stages_threads', 'sources': files('test_threads.c'), 'threaded': true},
]
