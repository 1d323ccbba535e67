relay = declare_dependency(
  link_with: static_library('relay', 'relay.c', dependencies: test_support),
  dependencies: rig,
)

unit_tests += [
  {'name': 'mail_delivery', 'sources': files('test_delivery.c'), 'dependencies': [relay]},
  {'name': 'mail_poison', 'sources': files('test_poison.c'), 'dependencies': [relay]},
  {
    'name': 'mail_threads',
    'sources': files('test_threads.c'),
    'dependencies': [relay],
    'threaded': true,
  },
]
