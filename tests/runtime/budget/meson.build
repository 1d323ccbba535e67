unit_tests += [
  {'name': 'budget_actors', 'sources': files('test_actors.c'), 'dependencies': [lodging]},
]
