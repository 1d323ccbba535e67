unit_tests += [
  {'name': 'testkit', 'sources': files('test_kit.c'), 'dependencies': [tally, bank_account]},
  {'name': 'testkit_services', 'sources': files('test_services.c'), 'dependencies': [rig]},
]
