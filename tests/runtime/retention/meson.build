mortal = declare_dependency(
  link_with: static_library('mortal', 'mortal.c', dependencies: test_support),
  dependencies: tally,
)

unit_tests += [
  {'name': 'retention_finish', 'sources': files('test_finish.c'), 'dependencies': [mortal]},
  {'name': 'retention_sweep', 'sources': files('test_sweep.c'), 'dependencies': [mortal]},
  {'name': 'retention_threads', 'sources': files('test_threads.c'), 'threaded': true},
]
