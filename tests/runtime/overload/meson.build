jam = declare_dependency(
  link_with: static_library('jam', 'jam.c', dependencies: test_support),
  dependencies: probe,
)

foreach topic : [
  'bulk',
  'holding',
  'no_memory',
  'policies',
  'settings',
]
  unit_tests += {
    'name': 'overload_' + topic,
    'sources': files('test_@0@.c'.format(topic)),
    'dependencies': [jam],
  }
endforeach

unit_tests += [
  {'name': 'overload_commits', 'sources': files('test_commits.c'), 'dependencies': [tally]},
  {'name': 'overload_dispatchers', 'sources': files('test_dispatchers.c'), 'threaded': true},
]
