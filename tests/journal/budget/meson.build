lodging = declare_dependency(sources: files('lodging.c'), dependencies: lmdb_rig)

unit_tests += [
  {'name': 'budget_backup', 'sources': files('test_backup.c'), 'dependencies': [lodging]},
  {'name': 'budget_limit', 'sources': files('test_budget.c'), 'dependencies': [lodging]},
  {'name': 'budget_reclaim', 'sources': files('test_reclaim.c'), 'dependencies': [lodging]},
  {
    'name': 'budget_threads',
    'sources': files('test_threads.c'),
    'dependencies': [lodging],
    'threaded': true,
  },
]
