unit_tests += [
  {'name': 'flows_engine', 'sources': files('test_engine.c'), 'dependencies': rig},
  {'name': 'flows_spec', 'sources': files('test_spec.c')},
  {'name': 'flows_summary', 'sources': files('test_summary.c')},
]
subdir('spark')
