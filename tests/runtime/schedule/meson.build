alarm = declare_dependency(
  link_with: static_library('alarm', 'alarm.c', dependencies: test_support),
  dependencies: rig,
)

unit_tests += [
  {'name': 'schedule_timers', 'sources': files('test_timers.c'), 'dependencies': [alarm]},
  {'name': 'schedule_clocks', 'sources': files('test_clocks.c'), 'dependencies': [alarm]},
  {'name': 'schedule_trouble', 'sources': files('test_trouble.c'), 'dependencies': [alarm]},
  {
    'name': 'schedule_disk',
    'sources': files('test_disk.c'),
    'dependencies': [alarm],
    'threaded': true,
  },
]
