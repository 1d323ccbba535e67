probe = declare_dependency(
  link_with: static_library('probe', 'play.c', 'probe.c', 'script.c', dependencies: test_support),
  dependencies: rig,
)

foreach topic : [
  'behaviour',
  'messages',
  'misuse',
  'no_memory',
  'paths',
  'restart',
  'supervision',
  'watch',
]
  unit_tests += {
    'name': 'core_' + topic,
    'sources': files('test_@0@.c'.format(topic)),
    'dependencies': [probe],
  }
endforeach

unit_tests += [
  {'name': 'core_spares', 'sources': files('test_spares.c')},
  {'name': 'core_stress', 'sources': files('crowd.c', 'test_stress.c'), 'threaded': true},
  {'name': 'core_threads', 'sources': files('test_threads.c'), 'threaded': true},
]
