metered = declare_dependency(
  link_with: static_library('metered', 'metered.c', dependencies: test_support),
  dependencies: [rig, tally],
)

unit_tests += [
  {'name': 'metrics_figures', 'sources': files('test_figures.c'), 'dependencies': [metered]},
  {
    'name': 'metrics_text',
    'sources': files('test_text.c'),
    'dependencies': [metered],
    'threaded': true,
  },
]
