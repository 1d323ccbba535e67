unit_tests += [{'name': 'erasure', 'sources': files('test_erase.c'), 'dependencies': [rig]}]
