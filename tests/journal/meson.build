journal_fixture = declare_dependency(
  link_with: static_library('journal_fixture', 'fixture.c', dependencies: test_support),
)

unit_tests += [
  {'name': 'journal_cases', 'sources': files('test_cases.c'), 'dependencies': [journal_fixture]},
  {'name': 'journal_damage', 'sources': files('test_damage.c'), 'dependencies': [journal_fixture]},
  {'name': 'journal_filters', 'sources': files('test_filters.c'), 'dependencies': [journal_fixture]},
  {'name': 'journal_limits', 'sources': files('test_limits.c'), 'dependencies': [journal_fixture]},
  {
    'name': 'journal_schemas',
    'sources': [files('test_schemas.c'), protoc.process('shop.proto')],
    'dependencies': [journal_fixture],
  },
  {
    'name': 'journal_threads',
    'sources': files('test_threads.c'),
    'dependencies': [journal_fixture],
    'threaded': true,
  },
  {
    'name': 'journal_without_postgres',
    'sources': files('test_without_postgres.c', '../../journal/postgres/absent.c'),
  },
  {'name': 'journal_writer', 'sources': files('test_writer.c'), 'dependencies': [journal_fixture]},
]

subdir('lmdb')
subdir('agenda')
subdir('budget')
