unit_tests += [
  {'name': 'metadata_trace', 'sources': files('test_trace.c'), 'dependencies': [tally]},
  {'name': 'metadata_events', 'sources': files('test_events.c'), 'dependencies': [tally]},
]
