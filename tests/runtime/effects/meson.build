till = declare_dependency(
  link_with: static_library('till', 'till.c', dependencies: test_support),
  dependencies: rig,
)

unit_tests += [
  {'name': 'effects_attempts', 'sources': files('test_attempts.c'), 'dependencies': [till]},
  {'name': 'effects_faults', 'sources': files('test_faults.c'), 'dependencies': [till]},
  {'name': 'effects_inbox', 'sources': files('test_inbox.c'), 'dependencies': [till]},
  {'name': 'effects_receivers', 'sources': files('test_receivers.c'), 'dependencies': [till]},
  {
    'name': 'effects_threads',
    'sources': files('test_threads.c'),
    'dependencies': [till],
    'threaded': true,
  },
]
