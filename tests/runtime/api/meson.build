unit_tests += [
  {'name': 'api_sizes', 'sources': files('test_sizes.c'), 'dependencies': [rig]},
  {'name': 'api_rules', 'sources': files('test_rules.c'), 'dependencies': [rig]},
]
