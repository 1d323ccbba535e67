unit_tests += [
  {'name': 'sleep_idle', 'sources': files('dormouse.c', 'test_idle.c'), 'dependencies': [tally]},
  {'name': 'sleep_cap', 'sources': files('dormouse.c', 'test_cap.c'), 'dependencies': [tally]},
  {
    'name': 'sleep_threads',
    'sources': files('test_threads.c'),
    'dependencies': [rig],
    'threaded': true,
  },
]
