relay = declare_dependency(
  link_with: static_library('relay', 'relay.c', dependencies: test_support),
  dependencies: rig,
)

unit_tests += [
  {'name': 'mail_delivery', 'sources': files('test_delivery.c'), 'dependencies': [relay]},
  {'name': 'mail_order', 'sources': files('test_order.c'), 'dependencies': [relay]},
  {'name': 'mail_poison', 'sources': files('test_poison.c'), 'dependencies': [relay]},
  {'name': 'mail_receivers', 'sources': files('test_receivers.c'), 'dependencies': [relay]},
  {'name': 'mail_full', 'sources': files('test_full.c'), 'dependencies': [relay], 'threaded': true},
  {
    'name': 'mail_threads',
    'sources': files('test_threads.c'),
    'dependencies': [relay],
    'threaded': true,
  },
]
