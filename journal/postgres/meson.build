if not libpq.found()
  subdir_done()
endif

sources += files(
  'address.c',
  'connection.c',
  'dial.c',
  'lease.c',
  'news.c',
  'parameters.c',
  'pool.c',
  'reading.c',
  'rows.c',
  'schema.c',
)

# Run in this order, in one transaction, to create a store.
postgres_sql = files(
  'sql/tables.sql',
  'sql/nodes.sql',
  'sql/commit.sql',
  'sql/upkeep.sql',
  'sql/snapshots.sql',
  'sql/events.sql',
)
sources += custom_target(
  input: ['embed.py', postgres_sql],
  output: 'schema_text.c',
  command: [import('python').find_installation(), '@INPUT0@', '@OUTPUT@', postgres_sql],
)
