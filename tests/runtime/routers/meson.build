pool = declare_dependency(
  link_with: static_library('pool', 'pool.c', dependencies: test_support),
  dependencies: rig,
)

unit_tests += [
  {'name': 'routers_routing', 'sources': files('test_routing.c'), 'dependencies': [pool]},
  {'name': 'routers_life', 'sources': files('test_life.c'), 'dependencies': [pool]},
  {'name': 'routers_threads', 'sources': files('test_threads.c'), 'threaded': true},
]
