snapshot_fixture = declare_dependency(
  link_with: static_library('snapshot_fixture', 'fixture.c', dependencies: test_support),
)

unit_tests += [
  {'name': 'snapshot_content', 'sources': files('test_content.c')},
  {'name': 'snapshot_cases', 'sources': files('test_cases.c'), 'dependencies': [snapshot_fixture]},
  {'name': 'snapshotter', 'sources': files('test_snapshotter.c'), 'dependencies': [snapshot_fixture]},
]
