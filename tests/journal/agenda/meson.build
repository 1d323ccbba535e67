agenda_model = declare_dependency(
  link_with: static_library('agenda_model', 'model.c', dependencies: [lmdb_rig, test_support]),
  dependencies: lmdb_rig,
)

unit_tests += [
  {'name': 'agenda_budget', 'sources': files('test_budget.c'), 'dependencies': [agenda_model]},
  {'name': 'agenda_cases', 'sources': files('test_cases.c'), 'dependencies': [agenda_model]},
  {'name': 'agenda_damage', 'sources': files('test_damage.c'), 'dependencies': [agenda_model]},
  {
    'name': 'agenda_live',
    'sources': files('test_live.c'),
    'dependencies': [agenda_model],
    'threaded': true,
  },
]
